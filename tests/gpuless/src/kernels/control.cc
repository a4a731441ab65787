// Kernels that matter for what they do to the device: torch.cuda._sleep and torch._assert_async.
#include <chrono>
#include <thread>

#include "faults.h"
#include "kernels/family.h"

namespace gpuless {
namespace {

// The clock runs at 1 GHz.
CUresult spin(const Launch& launch) {
  const std::chrono::nanoseconds duration(argument<int64_t>(launch, 0));
  return run(launch, [=] { std::this_thread::sleep_for(duration); });
}

template <class T>
CUresult assert_nonzero(const Launch& launch) {
  const char* const value = argument<const char*>(launch, 0);
  if (!is_allocated(value)) return unknown_layout("assert");
  CUcontext context;
  if (CUresult error = cuStreamGetCtx(launch.stream, &context)) return error;
  return run(launch, [=] {
    if (load<T>(value) == T{}) gpuless_fault(context, CUDA_ERROR_ASSERT);
  });
}

}  // namespace

Launcher find_control(const KernelName& name) {
  if (name.has("at::cuda::") && name.has("::spin_kernel(long)")) return spin;
  return find_by_type([&](auto zero, const std::string& type) -> Launcher {
    if (!name.has("::_assert_async_cuda_kernel<" + type + ">")) return nullptr;
    return assert_nonzero<decltype(zero)>;
  });
}

}  // namespace gpuless
