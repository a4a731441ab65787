#include "interpose/nccl/guard_errors.h"

#include <cuda.h>

#include "interpose/guard/member.h"
#include "interpose/nccl/hook.h"
#include "interpose/runtime/arming.h"
#include "interpose/runtime/local.h"
#include "interpose/runtime/original_by_caller.h"

namespace lockstep {
namespace {

struct EndedLaunches {
  std::atomic<uint32_t> count = 0;
  std::mutex mutex;
  std::string explanation;  // Empty once waits fail no longer.
  bool fails_queries = false;
  bool was_told = false;
};

struct ToldToThread {
  std::string explanation;
  uint32_t ended_launches = 0;
};

bool WaitsForDevice(CudaAction action) {
  return CudaAction::kSynchronizeStream <= action && action <= CudaAction::kCopyByKindAsync;
}

const char* LastExplanation() {
  Session* session = IsGuardOn() ? CurrentSession() : nullptr;
  if (session == nullptr) return nullptr;
  const std::string& explanation = ThreadLocal<ToldToThread>(*session).explanation;
  return explanation.empty() ? nullptr : explanation.c_str();
}

}  // namespace

void SetExplanation(Session& session, const std::string& explanation) {
  ThreadLocal<ToldToThread>(session).explanation = explanation;
}

void FailDeviceWaits(Session& session, const std::string& explanation, bool queries_too) {
  auto& ended = ProcessLocal<EndedLaunches>(session);
  const std::lock_guard lock(ended.mutex);
  ended.explanation = explanation;
  ended.fails_queries = queries_too;
  ended.was_told = false;
  ++ended.count;
}

void StopFailingDeviceWaits(Session& session) {
  auto& ended = ProcessLocal<EndedLaunches>(session);
  const std::lock_guard lock(ended.mutex);
  if (ended.was_told) ended.explanation.clear();
}

int ResultUnderGuard(Session& session, CudaAction action) {
  auto& ended = ProcessLocal<EndedLaunches>(session);
  if (ended.count == 0 || InsideNccl::library() != nullptr) return CUDA_SUCCESS;
  auto& thread = ThreadLocal<ToldToThread>(session);
  const std::lock_guard lock(ended.mutex);
  const bool shows_results =
      WaitsForDevice(action) || (action == CudaAction::kQuery && ended.fails_queries);
  if (!shows_results || ended.explanation.empty() || thread.ended_launches == ended.count)
    return CUDA_SUCCESS;
  thread = {ended.explanation, ended.count};
  ended.was_told = true;
  return CUDA_ERROR_UNKNOWN;  // The runtime's has the same number.
}

LOCKSTEP_EXPORT const char* HookLastNcclError(ncclComm_t comm) asm("ncclGetLastError");
const char* HookLastNcclError(ncclComm_t comm) {
  if (const char* explanation = LastExplanation()) return explanation;
  static constinit Original function("ncclGetLastError", "libnccl.so.2");
  auto* const original = function.As<const char*(ncclComm_t)>();
  return original != nullptr ? original(comm) : "";
}

LOCKSTEP_EXPORT const char* HookCudaErrorString(int error) asm("cudaGetErrorString");
const char* HookCudaErrorString(int error) {
  if (const char* explanation = error == CUDA_ERROR_UNKNOWN ? LastExplanation() : nullptr)
    return explanation;
  static constinit OriginalByCaller function("cudaGetErrorString");
  auto* const original =
      reinterpret_cast<const char* (*)(int)>(function.For(__builtin_return_address(0)));
  return original != nullptr ? original(error) : "";
}

}  // namespace lockstep
