#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <unordered_map>
#include <utility>
#include <vector>

#include "interpose/ring/events.h"
#include "proto/stream_encoder.h"

namespace lockstep {

// The calls that have been reported and have not ended, by the shim's numbers. It writes how each
// ends, and ignores news of any other call.
class OpenCalls {
 public:
  struct OpenCall {
    uint64_t sequence;
    uint64_t position;
    uint64_t launch;  // The first call of its NCCL group, or itself.
    uint64_t entered_us;
    CallFacts facts;
    uint32_t works = 0;
  };

  explicit OpenCalls(StreamEncoder& encoder) : encoder_(encoder) {}

  bool empty() const { return calls_.empty(); }
  bool has_launches() const { return !launches_.empty(); }
  // Null once it has ended.
  const OpenCall* Find(uint64_t call) const;

  void Open(const Entered& call, uint64_t sequence, uint64_t time_us);
  void AddWork(uint64_t call, uint64_t work, uint64_t time_us);

  void Settle(uint64_t call, Outcome outcome, uint64_t time_us);
  void SettleWork(uint64_t work, Outcome outcome, uint64_t time_us);
  void SettleLaunches(const GroupSettled& range, uint64_t time_us);
  // What the GPU had not finished by then never ends, whatever errors follow.
  void OnDeviceFault() { faulted_ = true; }

  // Without a word: after an abort or a gap, the reader knows.
  void ForgetGroup(uint32_t group);
  void ForgetAll();
  // A call that is not followed to its end stays open only while it can block or be rejected.
  void ForgetReturned(const std::set<uint64_t>& not_returned);

  // The sequence number of the call that a ThreadSlot's wait is for.
  std::optional<uint64_t> AwaitedBy(uint64_t wait, uint32_t thread) const;
  bool HasSequence(uint64_t sequence) const;

 private:
  using Calls = std::map<uint64_t, OpenCall>;

  Calls::iterator Erase(Calls::iterator call);

  StreamEncoder& encoder_;
  Calls calls_;
  std::set<std::pair<uint32_t, uint64_t>> launches_;  // Group and call, for those on a stream.
  std::unordered_map<uint64_t, uint64_t> works_;
  std::vector<uint64_t> unfollowed_;
  bool faulted_ = false;
};

}  // namespace lockstep
