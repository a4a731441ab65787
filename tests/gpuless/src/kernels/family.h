// Shared by the files that each implement one family of kernels.
#pragma once

#include <cstdio>
#include <string>
#include <string_view>
#include <utility>

#include "host_function.h"
#include "kernels/kernels.h"

namespace gpuless {

// A demangled kernel name.
struct KernelName {
  std::string text;
  bool has(std::string_view part) const { return text.find(part) != std::string::npos; }
};

inline bool is_contiguous_without_cast(const KernelName& name) {
  return name.has("::vectorized_elementwise_kernel<") ||
         (name.has("::unrolled_elementwise_kernel<") && name.has("LoadWithoutCast"));
}

// Each returns null for a kernel that it does not implement.
Launcher find_cast(const KernelName& name);
Launcher find_concatenation(const KernelName& name);
Launcher find_control(const KernelName& name);
Launcher find_elementwise(const KernelName& name);
Launcher find_reduction(const KernelName& name);

// Calls find(T{}, "T") for each type that has arithmetic here, until one gives a launcher.
template <class Find>
Launcher find_by_type(Find find) {
  for (const Launcher launcher : {find(bool{}, "bool"), find(int{}, "int"), find(long{}, "long"),
                                  find(float{}, "float"), find(double{}, "double")}) {
    if (launcher) return launcher;
  }
  return nullptr;
}

// Skipped kernels leave any bits behind, so bools are read as bytes and integers wrap.
template <class T>
T load(const char* address) {
  if constexpr (std::is_same_v<T, bool>) return *address != 0;
  return *reinterpret_cast<const T*>(address);
}

template <class T>
using Wrapping = std::conditional_t<std::is_integral_v<T>, unsigned long, T>;

template <class T>
const T& argument(const Launch& launch, int index) {
  return *static_cast<const T*>(launch.arguments[index]);
}

template <class Work>
CUresult run(const Launch& launch, Work work) {
  return launch_host_function(launch.stream, std::move(work));
}

inline bool is_allocated(const void* pointer) {
  CUmemorytype type{};
  return cuPointerGetAttribute(&type, CU_POINTER_ATTRIBUTE_MEMORY_TYPE,
                               reinterpret_cast<CUdeviceptr>(pointer)) == CUDA_SUCCESS;
}

inline CUresult unknown_layout(const char* kernel) {
  std::fprintf(stderr, "gpuless: skipping a %s kernel whose arguments are not understood\n",
               kernel);
  return CUDA_SUCCESS;
}

}  // namespace gpuless
