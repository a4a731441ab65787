#pragma once

#include <span>
#include <vector>

#include "interpose/cuda/stream_order.h"
#include "interpose/nccl/pending_call.h"

namespace lockstep {

// Follows a launch on the GPU: what it is ordered behind, when it starts and when it ends.
class Following {
 public:
  // Once the calls have their numbers, and before NCCL has them.
  void Begin(Session& session, std::span<const PendingCall> calls);
  // NCCL has accepted them. If it is still `in_progress`, their kernels may not be queued yet.
  void End(Session& session, bool in_progress);

 private:
  // One communicator's calls. NCCL runs them together, after the earlier work of all their streams
  // and before the later.
  struct Part {
    Part(Communicator* communicator, uint64_t first_call)
        : communicator(communicator), launch{first_call} {}

    Communicator* communicator;
    cudaStream_t stream = nullptr;  // Of its last call.
    Markers::Launch launch;
    bool on_several_streams = false;
    Predecessors predecessors;
  };

  struct UsedStream {
    size_t part;
    CudaHandle stream;
  };

  void Add(Session& session, const PendingCall& pending);
  static void ReportOrder(Session& session, const Part& part);

  std::vector<Part> parts_;
  std::vector<UsedStream> streams_;
};

}  // namespace lockstep
