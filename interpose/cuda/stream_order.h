#pragma once

#include <cuda.h>

#include <cstdint>

#include "interpose/cuda/handle_cache.h"
#include "interpose/cuda/hooks.h"
#include "interpose/cuda/predecessors.h"
#include "interpose/runtime/session.h"

namespace lockstep {

// Which NCCL calls each of the job's streams and events is ordered behind.
//
// The collector takes a tie as proof, so this may know too little but never too much: an order is
// read before the CUDA call that relies on it, and stored after the one that makes it.
class StreamOrder {
 public:
  // Null until Start: before the first launch that is followed, there is nothing to be behind.
  static StreamOrder* IfStarted(Session& session);
  static StreamOrder& Start(Session& session);

  // A default stream is that of `context`, or else of the current one.
  CudaHandle Identify(CUstream stream, CUcontext context = nullptr) const;

  // What the work already on a stream is behind.
  Predecessors Of(const CudaHandle& stream) { return streams_.Find(stream).predecessors; }
  Predecessors Of(CUevent event) { return events_.Find({event}).predecessors; }
  // What new work would be behind. That includes the implicit order of the legacy stream.
  Predecessors OfNextOn(const CudaHandle& stream);
  // Work that is behind these has been queued.
  void Extend(const CudaHandle& stream, const Predecessors& predecessors);

  // These two forward the call.
  int RecordEvent(const CudaCall& call, CUevent event, CUstream stream, unsigned flags);
  int WaitForEvent(const CudaCall& call, CUstream stream, CUevent event, unsigned flags);

  // The event is about to be recorded in a way that is not followed.
  void Invalidate(CUevent event);
  // These are about to be destroyed, and their handles may then be used again.
  void Forget(CUevent event) { events_.Erase({event}); }
  void Forget(CUstream stream);
  void ForgetAll();

 private:
  enum class Kind : uint8_t { kUnknown, kLegacy, kBlocking, kNonblocking };

  struct StreamState {
    Kind kind = Kind::kUnknown;
    const void* context = nullptr;  // Unless it is nonblocking.
    Predecessors predecessors;
  };

  struct EventState {
    bool recorded_by_graph = false;  // Unseen, whenever that is launched.
    Predecessors predecessors;
  };

  StreamState Describe(const CudaHandle& stream);
  void Classify(const CudaHandle& stream, StreamState& state);
  bool MayBeCapturing(CUstream stream) const;

  std::atomic<Session*> session_ = nullptr;
  HandleCache<StreamState, 64> streams_;
  HandleCache<EventState, 128> events_;
};

}  // namespace lockstep
