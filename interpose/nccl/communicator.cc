#include "interpose/nccl/communicator.h"

#include <array>
#include <tuple>

#include "interpose/runtime/thread.h"

namespace lockstep {
namespace {

// A default stream is a different one on each device, and the per-thread one on each thread.
using StreamKey = std::tuple<cudaStream_t, int, uint32_t>;

struct StreamNumbers {
  std::mutex mutex;
  std::map<StreamKey, uint32_t> numbers;
};

struct RecentStreams {
  std::array<std::pair<StreamKey, uint32_t>, 4> entries{};
  size_t next = 0;
};

uint32_t StreamNumber(Session& session, cudaStream_t stream, int device) {
  const StreamKey key(stream == cudaStreamLegacy ? nullptr : stream,
                      IsDefaultStream(stream) ? device : 0,
                      stream == cudaStreamPerThread ? Thread::Current(session).number() : 0);
  auto& recent = ThreadLocal<RecentStreams>(session);
  for (const auto& [known, number] : recent.entries) {
    if (number != 0 && known == key) return number;
  }
  auto& all = ProcessLocal<StreamNumbers>(session);
  const std::lock_guard lock(all.mutex);
  const uint32_t number = all.numbers.try_emplace(key, all.numbers.size() + 1).first->second;
  recent.entries[recent.next++ % recent.entries.size()] = {key, number};
  return number;
}

}  // namespace

Group& Communicator::Announce() {
  const std::lock_guard lock(mutex_);
  if (!group_) announced_ = &group_.emplace(session_, std::move(seat_));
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
    seat_.rank = *rank;
    seat_.size = *size;
    if (!seat_.label.members.empty() && seat_.label.members.size() != seat_.size) seat_.label = {};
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

void Communicator::Mark(cudaStream_t stream, uint64_t first_call, uint64_t last_call) {
  Markers* markers = ready_markers_.load(std::memory_order_acquire);
  if (markers == nullptr) [[unlikely]] {
    const std::lock_guard lock(mutex_);
    if (!markers_) markers_ = Markers::Create(session_, group_->id(), device_);
    ready_markers_ = markers = markers_.get();
  }
  if (deferred_last_ != 0 && deferred_last_.exchange(0) != 0) first_call = deferred_first_;
  if (!markers->Record(stream, last_call)) SettleLaunches(Outcome::kUnobserved, first_call);
}

void Communicator::MarkWhenIdle(cudaStream_t stream, uint64_t first_call, uint64_t last_call) {
  deferred_stream_ = stream;
  deferring_thread_ = Thread::Current(session_).number();
  if (deferred_last_ == 0) deferred_first_ = first_call;
  deferred_last_ = last_call;
}

void Communicator::OnIdle() {
  group()->EndJoin(false);
  const uint64_t last_call = deferred_last_ != 0 ? deferred_last_.exchange(0) : 0;
  if (last_call == 0) return;
  // Another thread could record into a capture that the launching thread is about to begin.
  cudaStream_t stream = deferred_stream_;
  if (deferring_thread_ == Thread::Current(session_).number() &&
      CompletionOn(session_, stream) == Completion::kObserved) {
    Mark(stream, deferred_first_, last_call);
  } else {
    SettleLaunches(Outcome::kUnobserved, deferred_first_);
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

void Communicator::SettleLaunches(Outcome outcome, uint64_t first_call) {
  session_.events().Write(
      GroupSettled{session_.shared().calls, NowNs(), outcome, group()->id(), first_call});
}

}  // namespace lockstep
