#pragma once

#include <map>
#include <tuple>
#include <vector>

#include "tests/support/program.h"
#include "tests/support/simulation.h"

namespace lockstep::testing {

// Moves data between simulated ranks. Like NCCL and Gloo it pairs calls by their position alone,
// and calls that do not fit each other hang.
class SimulatedNetwork {
 public:
  struct MatchedCall;
  // One rank's part in a collective, or one end of a message.
  struct Transfer {
    enum class Type { kCollective, kControl, kSend, kReceive };
    Type type;
    Rank rank;
    const Op* op;
    uint64_t count;
    MatchedCall* matched;
  };
  struct MatchedCall {
    const Ranks* members;
    uint64_t position;
    uint64_t* completed_in_channel;
    size_t entered = 0;  // By hosts.
    std::vector<Transfer> running;
    bool is_complete = false;
  };

  SimulatedNetwork(const JobPlan& plan, const SimulationOptions& options)
      : plan_(plan), options_(options) {}

  bool UsesNccl(uint32_t group) const { return options_.nccl && !plan_.traits[group].gloo; }

  // The host makes the call, which takes its positions.
  void Enter(Rank rank, const Op& op, std::vector<Transfer>& transfers);
  bool IsConnected(const Transfer& transfer) const;
  void Start(const Transfer& transfer) { transfer.matched->running.push_back(transfer); }
  // True if this has completed the call.
  bool TryToComplete(MatchedCall& matched);
  bool IsOver(const Transfer& transfer) const;
  // The rank has ended or its GPU has faulted, so what it has started goes no further.
  void Disconnect(Rank rank) { disconnected_[rank] = true; }

 private:
  // For a collective both ranks are 0.
  using ChannelKey = std::tuple<uint32_t, Transfer::Type, Rank, Rank>;
  struct Channel {
    Ranks members;
    std::map<Rank, uint64_t> next_position;
    std::map<uint64_t, MatchedCall> calls;
    uint64_t completed = 0;
  };

  Transfer TakePosition(Transfer::Type type, Rank rank, Rank peer, const Op& op, uint64_t count);
  bool Fits(const Transfer& one, const Transfer& other) const;
  bool IsBuffered(const Transfer& transfer) const;

  const JobPlan& plan_;
  const SimulationOptions& options_;
  std::map<ChannelKey, Channel> channels_;
  std::vector<bool> disconnected_ = std::vector<bool>(plan_.programs.size());
};

}  // namespace lockstep::testing
