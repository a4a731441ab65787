#include <cxxabi.h>

#include <cstdlib>
#include <memory>

#include "kernels/family.h"

namespace gpuless {

Launcher find_torch_kernel(const char* mangled_name) {
  const std::unique_ptr<char, void (*)(void*)> text(
      abi::__cxa_demangle(mangled_name, nullptr, nullptr, nullptr), std::free);
  const KernelName name{text ? text.get() : mangled_name};
  for (const auto find :
       {find_cast, find_concatenation, find_control, find_elementwise, find_reduction}) {
    if (const Launcher launcher = find(name)) return launcher;
  }
  return nullptr;
}

}  // namespace gpuless
