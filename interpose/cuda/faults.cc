#include "interpose/cuda/faults.h"

#include <algorithm>
#include <mutex>
#include <set>

#include "interpose/cuda/driver.h"
#include "interpose/runtime/local.h"

namespace lockstep {
namespace {

struct StickyError {
  int code;
  const char* name;
};

// The driver and the runtime number these alike. An older cuda.h lacks some.
constexpr StickyError kStickyErrors[] = {{214, "CUDA_ERROR_ECC_UNCORRECTABLE"},
                                         {220, "CUDA_ERROR_NVLINK_UNCORRECTABLE"},
                                         {226, "CUDA_ERROR_CONTAINED"},
                                         {700, "CUDA_ERROR_ILLEGAL_ADDRESS"},
                                         {702, "CUDA_ERROR_LAUNCH_TIMEOUT"},
                                         {710, "CUDA_ERROR_ASSERT"},
                                         {714, "CUDA_ERROR_HARDWARE_STACK_ERROR"},
                                         {715, "CUDA_ERROR_ILLEGAL_INSTRUCTION"},
                                         {716, "CUDA_ERROR_MISALIGNED_ADDRESS"},
                                         {717, "CUDA_ERROR_INVALID_ADDRESS_SPACE"},
                                         {718, "CUDA_ERROR_INVALID_PC"},
                                         {719, "CUDA_ERROR_LAUNCH_FAILED"},
                                         {721, "CUDA_ERROR_TENSOR_MEMORY_LEAK"},
                                         {810, "CUDA_ERROR_MPS_CLIENT_TERMINATED"},
                                         {911, "CUDA_ERROR_EXTERNAL_DEVICE"}};

struct FaultedDevices {
  std::mutex mutex;
  std::set<int> reported;
};

}  // namespace

bool NoteIfFault(Session& session, int result, int device) {
  const auto* error = std::ranges::find(kStickyErrors, result, &StickyError::code);
  if (error == std::end(kStickyErrors)) return false;
  if (device == kUnknownDevice) device = CurrentDevice(session);

  // The lock is held until the note is queued: a thread that returns from here may abort at once.
  auto& devices = ProcessLocal<FaultedDevices>(session);
  const std::lock_guard lock(devices.mutex);
  if (device == kUnknownDevice && !devices.reported.empty()) return true;
  if (!devices.reported.insert(device).second) return true;
  note::DeviceFault fault{.code = static_cast<uint32_t>(result), .name = error->name};
  if (device != kUnknownDevice) fault.device = device;
  session.Post(fault);
  session.shared().sender_bell.Ring();
  return true;
}

}  // namespace lockstep
