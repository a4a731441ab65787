#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <tuple>

#include "interpose/ring/notes.h"
#include "interpose/runtime/session.h"

namespace lockstep {

bool HasGroups(Session& session);

// A key for a group that no other process shares.
uint64_t PrivateKey(Session& session);

// The global rank of a member, where the label tells.
std::optional<uint32_t> GlobalRank(const GroupLabel& label, uint32_t rank);

// This process's membership in a group. Positions are counted here, so that they survive an
// overrun.
class Group {
 public:
  // Announces it, with `id` and `generation` filled in.
  Group(Session& session, note::Group membership);

  Session& session() const { return session_; }
  const note::Group& membership() const { return membership_; }
  uint32_t id() const { return membership_.id; }
  bool closed() const { return closed_; }

  void Join(std::optional<uint32_t> peer = std::nullopt, bool nonblocking = false);
  // Does nothing unless a Join is open.
  void EndJoin(bool failed) {
    if (joining_.load(std::memory_order_relaxed) && joining_.exchange(false)) {
      session_.Post(note::JoinEnd{id(), failed});
    }
  }
  // Says so once.
  void Close();
  // For a call that closes it and may block, of which there can be several. Fills in the group, the
  // thread and the stack.
  void BeginClose(note::Close close);
  void EndClose() { session_.Post(note::CloseEnd{id()}); }

  // The counter of the call's channel, or null if it takes no position.
  std::atomic<uint64_t>* Counter(const CallFacts& facts) {
    return facts.channel == ChannelType::kCollective ? &collectives_ : OtherCounter(facts);
  }

 private:
  std::atomic<uint64_t>* OtherCounter(const CallFacts& facts);

  Session& session_;
  const note::Group membership_;
  std::atomic<bool> joining_ = false;
  std::atomic<bool> closed_ = false;
  std::atomic<uint64_t> collectives_ = 0;
  std::atomic<uint64_t> controls_ = 0;
  std::mutex mutex_;
  std::map<std::tuple<ChannelType, int32_t, int32_t>, std::atomic<uint64_t>> pairs_;
};

}  // namespace lockstep
