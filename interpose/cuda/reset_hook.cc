#include <cuda_runtime_api.h>

#include "interpose/cuda/markers.h"
#include "interpose/runtime/arming.h"
#include "interpose/runtime/export.h"
#include "interpose/runtime/original_by_caller.h"

LOCKSTEP_EXPORT cudaError_t cudaDeviceReset() {
  static constinit lockstep::OriginalByCaller function("cudaDeviceReset");
  void* original = function.For(__builtin_return_address(0));
  if (original == nullptr) return cudaErrorSharedObjectSymbolNotFound;
  if (lockstep::Session* session = lockstep::CurrentSession())
    lockstep::Markers::ReleaseOnCurrentDevice(*session);
  return reinterpret_cast<decltype(&cudaDeviceReset)>(original)();
}
