#include "interpose/cuda/driver.h"

#include <dlfcn.h>

#include <atomic>
#include <optional>
#include <string>

#include "interpose/runtime/arming.h"
#include "interpose/runtime/libraries.h"
#include "interpose/runtime/local.h"
#include "interpose/runtime/system.h"
#include "proto/switches.h"

namespace lockstep {
namespace {

std::optional<Driver> Load() {
  if (!IsOn(kCompletionSwitch)) return std::nullopt;
  void* library = dlopen("libcuda.so.1", RTLD_NOLOAD | RTLD_NOW);
  if (library == nullptr) {
    dlerror();
    return std::nullopt;
  }
  Driver driver{};
  const auto find = [library]<typename Function>(Function*& member, const char* name) {
    member = reinterpret_cast<Function*>(FindIn(library, name));
    return member != nullptr;
  };
#define LOCKSTEP_FIND(member, function) \
  if (!find(driver.member, #function)) return std::nullopt;
  LOCKSTEP_DRIVER_FUNCTIONS(LOCKSTEP_FIND)
#undef LOCKSTEP_FIND
  find(driver.stream_get_capture_info, "cuStreamGetCaptureInfo");
  find(driver.stream_get_green_context, "cuStreamGetGreenCtx");
  return driver;
}

struct DriverState {
  const std::optional<Driver> driver = Load();
  std::atomic<bool> complained = false;
};

[[gnu::cold, gnu::noinline]] void Complain(Session& session, const std::string& cause) {
  if (ProcessLocal<DriverState>(session).complained.exchange(true)) return;
  const std::string text = cause + ", so some NCCL calls will not be seen to finish";
  session.PostLimitation(text + ".");
  Warn(text);
}

}  // namespace

[[gnu::hot]] const Driver* FindDriver(Session& session) {
  const DriverState& state = ProcessLocal<DriverState>(session);
  if (state.driver) [[likely]] {
    return &*state.driver;
  }
  if (!state.complained) {
    if (IsOn(kCompletionSwitch)) Complain(session, "CUDA's driver was not found");
    ProcessLocal<DriverState>(session).complained = true;
  }
  return nullptr;
}

bool CheckCuda(Session& session, const char* function, CUresult result, int device) {
  if (result == CUDA_SUCCESS) [[likely]] {
    return true;
  }
  if (result != CUDA_ERROR_DEINITIALIZED && !NoteIfFault(session, result, device)) {
    Complain(session, std::string(function) + " failed with CUDA error " + std::to_string(result));
  }
  return false;
}

[[gnu::hot]] CUcontext CurrentContext(Session& session) {
  const Driver* driver = FindDriver(session);
  CUcontext context = nullptr;
  return driver != nullptr && driver->context_get_current(&context) == CUDA_SUCCESS ? context
                                                                                    : nullptr;
}

int CurrentDevice(Session& session) {
  const Driver* driver = FindDriver(session);
  CUdevice device = 0;
  return driver != nullptr && driver->context_get_device(&device) == CUDA_SUCCESS ? device
                                                                                  : kUnknownDevice;
}

int DeviceHolding(Session& session, CUdeviceptr memory) {
  const Driver* driver = FindDriver(session);
  int device = 0;
  const bool known = driver != nullptr &&
                     driver->pointer_get_attribute(&device, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL,
                                                   memory) == CUDA_SUCCESS;
  return known ? device : kUnknownDevice;
}

CUcontext ActivePrimaryContext(Session& session, int device) {
  const Driver* driver = FindDriver(session);
  unsigned flags = 0;
  int active = 0;
  CUcontext context = nullptr;
  if (driver == nullptr || device < 0 ||
      driver->primary_get_state(device, &flags, &active) != CUDA_SUCCESS || active == 0 ||
      driver->primary_retain(&context, device) != CUDA_SUCCESS) {
    return nullptr;
  }
  driver->primary_release(device);  // NCCL holds it too.
  return context;
}

[[gnu::hot]] Completion CompletionOn(Session& session, CUstream stream) {
  const Driver* driver = FindDriver(session);
  if (driver == nullptr) return Completion::kUnobserved;
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  const CUresult result = driver->stream_is_capturing(stream, &status);
  // The legacy stream while another is being captured: NCCL will refuse the call itself.
  if (result == CUDA_ERROR_STREAM_CAPTURE_IMPLICIT) return Completion::kUnobserved;
  if (!CheckCuda(session, "cuStreamIsCapturing", result)) return Completion::kUnobserved;
  return status == CU_STREAM_CAPTURE_STATUS_NONE ? Completion::kObserved : Completion::kCaptured;
}

uint64_t CaptureId(Session& session, CUstream stream) {
  const Driver* driver = FindDriver(session);
  if (driver == nullptr || driver->stream_get_capture_info == nullptr) return 0;
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  cuuint64_t id = 0;
  const bool known = driver->stream_get_capture_info(stream, &status, &id) == CUDA_SUCCESS;
  return known && status == CU_STREAM_CAPTURE_STATUS_ACTIVE ? id : 0;
}

}  // namespace lockstep
