#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <optional>

#include "interpose/cuda/markers.h"
#include "interpose/nccl/guarding.h"
#include "interpose/nccl/library.h"
#include "interpose/runtime/group.h"

namespace lockstep {

// One ncclComm_t. NCCL lets one thread at a time launch on it, while any may poll or abort it.
class Communicator {
 public:
  Communicator(Session& session, NcclLibrary& library, note::Group membership, bool nonblocking);

  // Its calls may return before NCCL has done anything.
  bool nonblocking() const { return nonblocking_; }

  // Null until announced.
  Group* group() const { return announced_.load(std::memory_order_acquire); }
  // For a communicator whose rank and size were given.
  Group& Announce();
  // For a split's child, whose rank and size NCCL tells once it is usable. Null before that.
  Group* AnnounceIfUsable(ncclComm_t handle);

  // Null unless it is announced and guarded.
  std::shared_ptr<CommunicatorGuard> guard() const { return group() != nullptr ? guard_ : nullptr; }

  // How many children were made this way before. Ranks that make a child agree on it.
  uint64_t CountChild(uint64_t way);
  uint64_t ChildrenMade(uint64_t way);

  // The ordinal of a graph that captures it, from 1.
  uint32_t CountGraph() { return ++graphs_; }

  // Before a launch. Returns the stream's number.
  uint32_t UseStream(ncclComm_t handle, cudaStream_t stream);

  Markers& markers();
  // Has these calls settled once the stream gets here, or at once as unobserved.
  void Mark(cudaStream_t stream, const Markers::Launch& launch);
  // A nonblocking launch may not be queued yet, so its marker waits for OnIdle.
  void MarkWhenIdle(cudaStream_t stream, const Markers::Launch& launch);
  // The first call of such a launch, or 0.
  uint64_t CallLaunchingForThisThread() const;

  // ncclCommGetAsyncError has reported success, or an error.
  void OnIdle();
  void OnError();
  void OnDestroyed(bool may_call_cuda);

  // Settles every call launched since `first_call`.
  void SettleLaunches(Outcome outcome, uint64_t first_call = 0);

 private:
  Session& session_;
  NcclLibrary& library_;
  const bool nonblocking_;

  std::mutex mutex_;
  note::Group membership_;
  std::optional<Group> group_;
  std::shared_ptr<CommunicatorGuard> guard_;
  std::atomic<Group*> announced_ = nullptr;
  std::map<uint64_t, uint64_t> children_;
  std::shared_ptr<Markers> markers_;
  std::atomic<Markers*> ready_markers_ = nullptr;

  std::atomic<uint32_t> graphs_ = 0;
  std::atomic<int> device_ = -1;
  std::atomic<cudaStream_t> deferred_stream_ = nullptr;
  std::atomic<uint32_t> deferring_thread_ = 0;
  std::atomic<uint64_t> deferred_first_ = 0;
  std::atomic<uint64_t> deferred_last_ = 0;
  std::atomic<bool> failed_ = false;
};

}  // namespace lockstep
