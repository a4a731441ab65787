// What the job's own CUDA calls say about its NCCL calls.
#include <cuda_runtime_api.h>

#include <algorithm>
#include <array>
#include <span>

#include "interpose/cuda/hooks.h"
#include "interpose/cuda/markers.h"
#include "interpose/cuda/stream_order.h"
#include "interpose/guard/member.h"
#include "interpose/nccl/graphs.h"
#include "interpose/nccl/guard_errors.h"
#include "interpose/nccl/hook.h"
#include "interpose/nccl/stream_numbers.h"
#include "interpose/runtime/origin.h"
#include "interpose/runtime/thread.h"

namespace lockstep {
namespace {

using Awaited = std::array<uint64_t, ThreadSlot::kMaxLaunches>;

// A call that turns out not to wait is over before the sender has looked twice.
int WaitFor(Session& session, const CudaCall& call, std::span<const uint64_t> calls) {
  if (calls.empty()) return call.Forward();
  const Waiting waiting(session, Thread::Current(session).WaitFor(calls), ActingThread(session));
  return call.Forward();
}

int WaitFor(Session& session, const CudaCall& call, const Predecessors& predecessors) {
  static_assert(Predecessors::kCapacity <= ThreadSlot::kMaxLaunches);
  Awaited awaited;
  std::ranges::transform(predecessors.calls(), awaited.begin(), &QueuedCall::call);
  return WaitFor(session, call, std::span(awaited).first(predecessors.calls().size()));
}

int WaitForContext(Session& session, const CudaCall& call, CUcontext context) {
  Awaited awaited;
  if (context == nullptr) context = CurrentContext(session);
  return WaitFor(session, call, Markers::UnfinishedIn(session, context, awaited));
}

int Free(Session& session, const CudaCall& call, CUdeviceptr memory) {
  if (memory == 0) return call.Forward();
  Awaited awaited;
  return WaitFor(session, call,
                 Markers::UnfinishedOn(session, DeviceHolding(session, memory), awaited));
}

// Ties between streams, and waits for them.
[[gnu::hot]] int ObserveOrder(Session& session, StreamOrder& order, const CudaCall& call) {
  const auto event = [&call](size_t index) { return call.Argument<CUevent>(index); };
  const auto copy_on = [&](CUstream stream) {
    return WaitFor(session, call, order.OfNextOn(order.Identify(stream)));
  };
  const auto kind = call.Argument<int>(3);
  switch (call.action) {
    case CudaAction::kRecordEvent:
      return order.RecordEvent(call, event(0), call.Stream(1), 0);
    case CudaAction::kRecordEventWithFlags:
      return order.RecordEvent(call, event(0), call.Stream(1), call.Argument<unsigned>(2));
    case CudaAction::kWaitForEvent:
      return order.WaitForEvent(call, call.Stream(0), event(1), call.Argument<unsigned>(2));
    case CudaAction::kSynchronizeStream:
      return WaitFor(session, call, order.Of(order.Identify(call.Stream(0))));
    case CudaAction::kSynchronizeEvent:
      return WaitFor(session, call, order.Of(event(0)));
    case CudaAction::kSynchronizeDevice:
      return WaitForContext(session, call, nullptr);
    case CudaAction::kSynchronizeContext:
      return WaitForContext(session, call, call.Argument<CUcontext>(0));
    case CudaAction::kCopy:
      return copy_on(call.DefaultStream());
    case CudaAction::kCopyByKind:
      if (kind == cudaMemcpyHostToHost || kind == cudaMemcpyDeviceToDevice) return call.Forward();
      return copy_on(call.DefaultStream());
    case CudaAction::kCopyToHostAsync:  // It blocks unless the host's memory is pinned.
      return copy_on(call.Stream(3));
    case CudaAction::kCopyByKindAsync:
      return kind == cudaMemcpyDeviceToHost ? copy_on(call.Stream(4)) : call.Forward();
    case CudaAction::kFree:
      return Free(session, call, call.Argument<CUdeviceptr>(0));
    default:
      return call.Forward();
  }
}

// Before the call, since another thread may be given the handle as soon as it is free.
void ForgetDestroyed(Session& session, StreamOrder* order, const CudaCall& call) {
  if (call.action == CudaAction::kDestroyStream) ForgetStreamNumber(session, call.Stream(0));
  if (order == nullptr) return;
  switch (call.action) {
    case CudaAction::kDestroyEvent:
      return order->Forget(call.Argument<CUevent>(0));
    case CudaAction::kDestroyStream:
      return order->Forget(call.Stream(0));
    case CudaAction::kResetDevice:
      Markers::ReleaseOnCurrentDevice(session);
      [[fallthrough]];
    case CudaAction::kDestroyContext:
      return order->ForgetAll();
    default:
      return;
  }
}

int Observe(Session& session, const CudaCall& call) {
  StreamOrder* order = StreamOrder::IfStarted(session);
  ForgetDestroyed(session, order, call);
  // NCCL orders its own streams, but it can also be given an event of the job's to record.
  if (InsideNccl::library() != nullptr) {
    const bool records =
        call.action == CudaAction::kRecordEvent || call.action == CudaAction::kRecordEventWithFlags;
    if (records && order != nullptr) order->Invalidate(call.Argument<CUevent>(0));
    return call.Forward();
  }
  if (const std::optional<int> result = ObserveGraphCall(session, call)) return *result;
  return order != nullptr ? ObserveOrder(session, *order, call) : call.Forward();
}

}  // namespace

[[gnu::hot]] int ObserveCudaCall(Session& session, const CudaCall& call) {
  const int result = Observe(session, call);
  if (result != CUDA_SUCCESS && result != CUDA_ERROR_NOT_READY) NoteIfFault(session, result);
  if (result == CUDA_SUCCESS && IsGuardOn()) [[unlikely]] {
    return ResultUnderGuard(session, call.action);
  }
  return result;
}

}  // namespace lockstep
