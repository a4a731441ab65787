#include "interpose/runtime/group.h"

#include <deque>
#include <utility>

#include "interpose/runtime/identity.h"
#include "interpose/runtime/key.h"
#include "interpose/runtime/local.h"
#include "interpose/runtime/origin.h"
#include "interpose/sites/calling_thread.h"

namespace lockstep {
namespace {

// A job that tags each message with its step would otherwise grow without bound.
constexpr size_t kMaxTaggedChannels = 4096;
// Keys that recur do so soon, and random ones never do.
constexpr size_t kMaxRememberedSeats = 16384;

struct Seats {
  std::atomic<uint32_t> count = 0;
  std::atomic<uint64_t> private_keys = 0;
  std::mutex mutex;
  std::map<uint64_t, uint32_t> generations;
  std::deque<uint64_t> oldest_first;
};

uint32_t NextGeneration(Seats& seats, uint64_t seat) {
  const std::lock_guard lock(seats.mutex);
  const uint32_t generation = seats.generations[seat]++;
  if (generation == 0) seats.oldest_first.push_back(seat);
  if (seats.oldest_first.size() > kMaxRememberedSeats) {
    const auto oldest = seats.generations.find(seats.oldest_first.front());
    if (oldest->second == 1) seats.generations.erase(oldest);
    seats.oldest_first.pop_front();
  }
  return generation;
}

note::Group Announce(Session& session, note::Group seat) {
  auto& seats = ProcessLocal<Seats>(session);
  seat.id = ++seats.count;
  if (seat.id == 1) IntroduceRank(session);
  // A process may hold several ranks of a communicator, while PyTorch may renumber its one.
  const bool by_rank = seat.backend == Backend::kNccl;
  seat.generation = NextGeneration(seats, by_rank ? ExtendKey(seat.key, seat.rank) : seat.key);
  note::Group announced = seat;
  if (seat.backend == Backend::kTorchNccl) announced.stack = CurrentStack();
  session.Post(std::move(announced));
  return seat;
}

}  // namespace

bool HasGroups(Session& session) { return ProcessLocal<Seats>(session).count > 0; }

uint64_t PrivateKey(Session& session) {
  const SharedMemory& shared = session.shared();
  const uint64_t process =
      ExtendKey(ExtendKey(shared.started_unix_ns, shared.started_ns), shared.pid);
  return ExtendKey(process, ++ProcessLocal<Seats>(session).private_keys);
}

std::optional<uint32_t> GlobalRank(const GroupLabel& label, uint32_t rank) {
  if (label.whole_world) return rank;
  if (rank < label.members.size()) return label.members[rank];
  return std::nullopt;
}

Group::Group(Session& session, note::Group seat)
    : session_(session), seat_(Announce(session, std::move(seat))) {}

void Group::Join(std::optional<uint32_t> peer, bool nonblocking) {
  if (joining_.exchange(true)) return;
  session_.Post(note::Join{id(), ActingThread(session_), CurrentStack(), peer, nonblocking});
}

void Group::Close() {
  if (closed_.exchange(true)) return;
  EndJoin(true);
  session_.Post(note::Close{.group = id(), .stack = CurrentStack()});
}

void Group::BeginClose(note::Close close) {
  closed_ = true;
  EndJoin(true);
  close.group = id();
  close.thread = ActingThread(session_);
  close.stack = CurrentStack();
  session_.Post(std::move(close));
}

std::atomic<uint64_t>* Group::OtherCounter(const CallFacts& facts) {
  if (facts.channel == ChannelType::kControl) return &controls_;
  if (facts.channel == ChannelType::kUnmatched) return nullptr;
  const std::tuple key(facts.channel, facts.peer, facts.tag);
  const std::lock_guard lock(mutex_);
  if (facts.tag != 0 && pairs_.size() >= kMaxTaggedChannels && !pairs_.contains(key)) {
    return nullptr;
  }
  return &pairs_[key];
}

}  // namespace lockstep
