#include "interpose/nccl/communicator.h"

#include "interpose/cuda/stream_order.h"
#include "interpose/nccl/stream_numbers.h"
#include "interpose/runtime/thread.h"

namespace lockstep {

Communicator::Communicator(Session& session, NcclLibrary& library, note::Group membership,
                           bool nonblocking)
    : session_(session),
      library_(library),
      nonblocking_(nonblocking),
      membership_(std::move(membership)) {
  WatchCudaCalls(session);
}

[[gnu::noinline]] Group& Communicator::Announce() {
  const std::lock_guard lock(mutex_);
  if (group_) return *group_;
  guard_ = CommunicatorGuard::Join(group_.emplace(session_, std::move(membership_)), library_);
  announced_ = &*group_;
  return *group_;
}

Group* Communicator::AnnounceIfUsable(ncclComm_t handle) {
  if (Group* known = group()) [[likely]] {
    return known;
  }
  const std::optional<int> size = library_.Ask(NcclFunction::ncclCommCount, handle);
  const std::optional<int> rank = library_.Ask(NcclFunction::ncclCommUserRank, handle);
  if (!size || !rank || *size <= 0) return nullptr;
  {
    const std::lock_guard lock(mutex_);
    membership_.rank = *rank;
    membership_.size = *size;
    if (!membership_.label.members.empty() && membership_.label.members.size() != membership_.size)
      membership_.label = {};
  }
  return &Announce();
}

uint64_t Communicator::CountChild(uint64_t way) {
  const std::lock_guard lock(mutex_);
  return children_[way]++;
}

uint64_t Communicator::ChildrenMade(uint64_t way) {
  const std::lock_guard lock(mutex_);
  return children_[way];
}

uint32_t Communicator::UseStream(ncclComm_t handle, cudaStream_t stream) {
  if (device_ < 0) device_ = library_.Ask(NcclFunction::ncclCommCuDevice, handle).value_or(-1);
  return StreamNumber(session_, stream, device_);
}

Markers& Communicator::markers() {
  if (Markers* ready = ready_markers_.load(std::memory_order_acquire)) [[likely]] {
    return *ready;
  }
  const std::lock_guard lock(mutex_);
  if (!markers_) markers_ = Markers::Create(session_, group_->id(), device_);
  ready_markers_ = markers_.get();
  return *markers_;
}

void Communicator::Mark(cudaStream_t stream, const Markers::Launch& launch) {
  const bool covers_deferred = deferred_last_ != 0 && deferred_last_.exchange(0) != 0;
  if (markers().RecordEnd(stream, launch)) return;
  SettleLaunches(Outcome::kUnobserved,
                 covers_deferred ? deferred_first_.load() : launch.first_call);
}

void Communicator::MarkWhenIdle(cudaStream_t stream, const Markers::Launch& launch) {
  deferred_stream_ = stream;
  deferring_thread_ = Thread::Current(session_).number();
  if (deferred_last_ == 0) deferred_first_ = launch.first_call;
  deferred_last_ = launch.last_call;
}

uint64_t Communicator::CallLaunchingForThisThread() const {
  const bool is_ours =
      deferred_last_ != 0 && deferring_thread_ == Thread::Current(session_).number();
  return is_ours ? deferred_first_.load() : 0;
}

void Communicator::OnIdle() {
  group()->EndJoin(false);
  const uint64_t last_call = deferred_last_ != 0 ? deferred_last_.exchange(0) : 0;
  if (last_call == 0) return;
  // Another thread could record into a capture that the launching thread is about to begin.
  cudaStream_t stream = deferred_stream_;
  if (deferring_thread_ != Thread::Current(session_).number() ||
      CompletionOn(session_, stream) != Completion::kObserved) {
    return SettleLaunches(Outcome::kUnobserved, deferred_first_);
  }
  const uint32_t stream_number = StreamNumber(session_, stream, device_);
  Mark(stream, {deferred_first_, last_call, stream_number});
  if (CUcontext context = markers().ContextFor(stream)) {
    Predecessors launched;
    launched.Add(QueuedCall{last_call, group()->id(), stream_number});
    StreamOrder& order = StreamOrder::Start(session_);
    order.Extend(order.Identify(stream, context), launched);
  }
}

void Communicator::OnError() {
  if (failed_.exchange(true)) return;
  group()->EndJoin(true);
  SettleLaunches(Outcome::kFailed);
}

void Communicator::OnDestroyed(bool may_call_cuda) {
  if (Markers* markers = ready_markers_) may_call_cuda ? markers->Release() : markers->Abandon();
  if (deferred_last_ != 0) SettleLaunches(Outcome::kUnobserved);
}

[[gnu::noinline]] void Communicator::SettleLaunches(Outcome outcome, uint64_t first_call) {
  session_.events().Write(
      GroupSettled{session_.shared().calls, NowNs(), outcome, group()->id(), first_call});
}

}  // namespace lockstep
