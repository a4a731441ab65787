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
constexpr size_t kMaxRememberedMemberships = 16384;

struct Memberships {
  std::atomic<uint32_t> count = 0;
  std::atomic<uint64_t> private_keys = 0;
  std::mutex mutex;
  std::map<uint64_t, uint32_t> generations;
  std::deque<uint64_t> oldest_first;
};

uint32_t NextGeneration(Memberships& memberships, uint64_t membership) {
  const std::lock_guard lock(memberships.mutex);
  const uint32_t generation = memberships.generations[membership]++;
  if (generation == 0) memberships.oldest_first.push_back(membership);
  if (memberships.oldest_first.size() > kMaxRememberedMemberships) {
    const auto oldest = memberships.generations.find(memberships.oldest_first.front());
    if (oldest->second == 1) memberships.generations.erase(oldest);
    memberships.oldest_first.pop_front();
  }
  return generation;
}

// Values explain a rank that leaves too soon. A job may close thousands of other groups.
CallStack StackAtClose(const note::Group& membership) {
  return CurrentStack(membership.label.whole_world ? WithValues::kYes : WithValues::kNo);
}

note::Group Announce(Session& session, note::Group membership) {
  auto& memberships = ProcessLocal<Memberships>(session);
  membership.id = ++memberships.count;
  if (membership.id == 1) IntroduceRank(session);
  // A process may hold several ranks of a communicator, while PyTorch may renumber its one.
  const bool by_rank = membership.backend == Backend::kNccl;
  membership.generation = NextGeneration(
      memberships, by_rank ? ExtendKey(membership.key, membership.rank) : membership.key);
  note::Group announced = membership;
  if (membership.backend == Backend::kTorchNccl) announced.stack = CurrentStack();
  session.Post(std::move(announced));
  return membership;
}

}  // namespace

bool HasGroups(Session& session) { return ProcessLocal<Memberships>(session).count > 0; }

uint64_t PrivateKey(Session& session) {
  const SharedMemory& shared = session.shared();
  const uint64_t process =
      ExtendKey(ExtendKey(shared.started_unix_ns, shared.started_ns), shared.pid);
  return ExtendKey(process, ++ProcessLocal<Memberships>(session).private_keys);
}

std::optional<uint32_t> GlobalRank(const GroupLabel& label, uint32_t rank) {
  if (label.whole_world) return rank;
  if (rank < label.members.size()) return label.members[rank];
  return std::nullopt;
}

Group::Group(Session& session, note::Group membership)
    : session_(session), membership_(Announce(session, std::move(membership))) {}

void Group::Join(std::optional<uint32_t> peer, bool nonblocking) {
  if (joining_.exchange(true)) return;
  session_.Post(note::Join{id(), ActingThread(session_), CurrentStack(), peer, nonblocking});
}

void Group::Close() {
  if (closed_.exchange(true)) return;
  EndJoin(true);
  session_.Post(note::Close{
      .group = id(), .stack = StackAtClose(membership_), .handled = CurrentException()});
}

void Group::BeginClose(note::Close close) {
  closed_ = true;
  EndJoin(true);
  close.group = id();
  close.thread = ActingThread(session_);
  close.stack = StackAtClose(membership_);
  close.handled = CurrentException();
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
