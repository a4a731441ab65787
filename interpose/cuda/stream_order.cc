#include "interpose/cuda/stream_order.h"

#include "interpose/cuda/driver.h"
#include "interpose/runtime/local.h"
#include "interpose/runtime/thread.h"

namespace lockstep {
namespace {

constinit std::atomic<StreamOrder*> started_order = nullptr;

CudaHandle LegacyStreamOf(const void* context) { return {CU_STREAM_LEGACY, context}; }

// Stands for all of a context's blocking streams together, which its legacy stream waits for.
CudaHandle BlockingStreamsOf(const void* context) { return {nullptr, context}; }

}  // namespace

[[gnu::hot]] StreamOrder* StreamOrder::IfStarted(Session& session) {
  StreamOrder* order = started_order.load(std::memory_order_acquire);
  return order != nullptr && order->session_ == &session ? order : nullptr;
}

[[gnu::hot]] StreamOrder& StreamOrder::Start(Session& session) {
  if (StreamOrder* order = IfStarted(session)) [[likely]] {
    return *order;
  }
  auto& order = ProcessLocal<StreamOrder>(session);
  order.session_ = &session;
  started_order = &order;
  return order;
}

[[gnu::hot]] CudaHandle StreamOrder::Identify(CUstream stream, CUcontext context) const {
  if (!IsDefaultStream(stream)) return {stream};
  if (context == nullptr) context = CurrentContext(*session_);
  if (stream != CU_STREAM_PER_THREAD) return LegacyStreamOf(context);
  return {stream, context, Thread::Current(*session_).number()};
}

[[gnu::hot]] bool StreamOrder::MayBeCapturing(CUstream stream) const {
  if (IsLegacyStream(stream)) return false;
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  return FindDriver(*session_)->stream_is_capturing(stream, &status) != CUDA_SUCCESS ||
         status != CU_STREAM_CAPTURE_STATUS_NONE;
}

StreamOrder::StreamState StreamOrder::Describe(const CudaHandle& stream) {
  StreamState state = streams_.Find(stream);
  if (state.kind == Kind::kUnknown) Classify(stream, state);
  return state;
}

// The driver is asked once for each stream, and never during a capture, which that could break.
[[gnu::cold, gnu::noinline]] void StreamOrder::Classify(const CudaHandle& stream,
                                                        StreamState& state) {
  auto* const handle = static_cast<CUstream>(const_cast<void*>(stream.address));
  if (IsDefaultStream(handle)) {
    state.kind = IsLegacyStream(handle) ? Kind::kLegacy : Kind::kBlocking;
    state.context = stream.context;
  } else {
    const Driver& driver = *FindDriver(*session_);
    unsigned flags = 0;
    if (MayBeCapturing(handle) || driver.stream_get_flags(handle, &flags) != CUDA_SUCCESS) return;
    CUcontext context = nullptr;
    const bool blocks = (flags & CU_STREAM_NON_BLOCKING) == 0 &&
                        driver.stream_get_context(handle, &context) == CUDA_SUCCESS;
    state.kind = blocks ? Kind::kBlocking : Kind::kNonblocking;
    state.context = context;
  }
  streams_.Update(stream, [&state](StreamState& stored) {
    stored.kind = state.kind;
    stored.context = state.context;
  });
}

[[gnu::hot, gnu::flatten]] Predecessors StreamOrder::OfNextOn(const CudaHandle& stream) {
  StreamState state = Describe(stream);
  if (state.kind == Kind::kLegacy) state.predecessors.Add(Of(BlockingStreamsOf(state.context)));
  if (state.kind == Kind::kBlocking) state.predecessors.Add(Of(LegacyStreamOf(state.context)));
  return state.predecessors;
}

[[gnu::hot, gnu::flatten]] void StreamOrder::Extend(const CudaHandle& stream,
                                                    const Predecessors& predecessors) {
  // Without a context, this could be any device's default stream.
  if (IsDefaultStream(stream.address) && stream.context == nullptr) return;
  const void* blocking_in = nullptr;
  const auto extend = [&](StreamState& state) {
    state.predecessors.Add(predecessors);
    if (state.kind == Kind::kBlocking) blocking_in = state.context;
  };
  streams_.Update(stream, extend);
  if (blocking_in != nullptr) streams_.Update(BlockingStreamsOf(blocking_in), extend);
}

[[gnu::hot]] int StreamOrder::RecordEvent(const CudaCall& call, CUevent event, CUstream stream,
                                          unsigned flags) {
  if ((flags & CU_EVENT_RECORD_EXTERNAL) != 0) {
    events_.Update({event}, [](EventState& state) { state = {.recorded_by_graph = true}; });
    return call.Forward();
  }
  Invalidate(event);
  const Predecessors predecessors = OfNextOn(Identify(stream));
  // In a capture, an event only shapes the graph.
  if (predecessors.empty() || MayBeCapturing(stream)) return call.Forward();
  const int result = call.Forward();
  if (result != CUDA_SUCCESS) return result;
  events_.Update({event}, [&predecessors](EventState& state) {
    if (!state.recorded_by_graph) state.predecessors = predecessors;
  });
  return result;
}

// A stream that is being captured can wait for uncaptured work only with a flag.
[[gnu::hot]] int StreamOrder::WaitForEvent(const CudaCall& call, CUstream stream, CUevent event,
                                           unsigned flags) {
  const Predecessors predecessors = Of(event);
  const int result = call.Forward();
  // Another thread may have recorded the event anew meanwhile.
  if (result != CUDA_SUCCESS || flags != 0 || predecessors.empty() || Of(event) != predecessors) {
    return result;
  }
  const CudaHandle waiting = Identify(stream);
  Describe(waiting);
  Extend(waiting, predecessors);
  return result;
}

[[gnu::hot, gnu::flatten]] void StreamOrder::Invalidate(CUevent event) {
  events_.UpdateIfKnown({event}, [](EventState& state) { state.predecessors = {}; });
}

void StreamOrder::Forget(CUstream stream) {
  const StreamState state = streams_.Find({stream});
  if (state.kind == Kind::kBlocking) streams_.Erase(BlockingStreamsOf(state.context));
  streams_.Erase({stream});
}

void StreamOrder::ForgetAll() {
  streams_.Clear();
  events_.Clear();
}

}  // namespace lockstep
