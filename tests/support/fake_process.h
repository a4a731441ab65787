#pragma once

#include <map>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "proto/stream_encoder.h"
#include "tests/support/program.h"

namespace lockstep::testing {

// Writes the stream that a shim and its sender would.
class FakeProcess {
 public:
  struct Options {
    Rank rank = 0;
    uint32_t world_size = 1;
    bool nccl = false;
    bool observes_completion = true;
    uint32_t pid = 0;  // By default one made from the rank and the restart count.
    uint32_t parent_pid = 1;
    uint32_t restart_count = 0;
    std::string host = "node0";
    Micros started_unix_us = 0;
    Micros timeout = 0;
    std::string job = "job";
    bool job_is_allocation = false;
    std::string launch;
    uint32_t max_restarts = 0;
    std::optional<Rank> launcher_rank;  // Where it is not `rank`. `world_size` is the launcher's.
    std::string store_host = "node0";
    uint32_t store_port = 0;  // The keys of its groups derive from it.
    Micros started_monotonic_us = 0;
    Micros clock_step = 0;  // By which its host's clock had been stepped when it started.
  };

  explicit FakeProcess(Options options);

  // Meets its world at the store, for the first time or after `generation` restarts in process.
  void Meet(Rank size, uint32_t generation = 0);
  // Announces the group, which is named after its id, and begins to join it.
  void Join(uint32_t id, const Ranks& members, uint32_t line = 5, uint32_t generation = 0);
  // The same in steps, so that the announcement can be changed.
  pb::Group Describe(uint32_t id, const Ranks& members) const;
  // As `original` is made again after a restart in process: it has the same name.
  pb::Group DescribeAgain(uint32_t id, const Ranks& members, uint32_t original, bool nccl) const;
  void Announce(pb::Group group, const Ranks& members);
  void BeginJoin(const Op& op);
  void EndJoin(uint32_t id);
  void Alias(uint64_t key, uint64_t same_as);
  void BeginClose(const Op& op, uint32_t live_graphs, uint32_t graph_line, bool waits_for_peers);
  void EndClose(uint32_t id);
  // Returns the call's sequence number, or 0 within a gap.
  uint64_t Enter(const Op& op, bool is_captured = false);
  void Finish(uint64_t sequence);
  void Block(uint64_t sequence, uint32_t thread = 0, bool released = false,
             bool synchronizing = false);
  void Progress(uint64_t sequence, bool started, const std::vector<uint64_t>& after = {});
  void FaultDevice(uint32_t code);
  void Fail(uint64_t sequence);
  // The backend refuses a call that has been reported, and so gives its position back.
  void Reject(uint64_t sequence, const Op& op);
  void BeginGap();
  void EndGap();
  void SampleStack(uint32_t line, uint32_t thread = 0);
  void Sample(pb::Samples::Activity activity, Micros time, uint32_t line);
  void Stop();
  void Raise(const std::string& type, const std::string& message, uint32_t line);
  void Exit(uint32_t code);
  void Die(uint32_t signal);
  void Signal(const FakeProcess& target, uint32_t signal);
  void Add(pb::Record record);

  uint64_t id() const { return encoder_.process_id(); }
  bool has_records() const { return encoder_.has_records(); }
  bool in_gap() const { return lost_calls_.has_value(); }
  EncodedBatch Take() {
    return encoder_.Take(now_us, polled_last_us ? now_us - *polled_last_us : 0);
  }

  Micros now_us = 0;
  std::optional<Micros> polled_last_us;  // Set once the driver no longer answers.

 private:
  using ChannelKey = std::tuple<uint32_t, int, Rank>;

  pb::Channel ChannelOf(const Op& op) const;
  StreamEncoder::KindId KindOf(const Op& op, const pb::Channel& channel, bool is_captured);

  const Options options_;
  StreamEncoder encoder_;
  std::map<uint32_t, Ranks> groups_;
  std::set<uint32_t> nccl_groups_;
  std::map<ChannelKey, uint64_t> positions_;
  std::map<std::pair<uint64_t, std::vector<uint32_t>>, StreamEncoder::SiteId> sites_;
  std::map<uint64_t, StreamEncoder::KindId> kinds_;
  std::optional<uint64_t> lost_calls_;
};

}  // namespace lockstep::testing
