#pragma once

#include <deque>

#include "tests/support/simulated_device.h"

namespace lockstep::testing {

// Runs the ranks' threads, which block where those of a real job would. It shares nothing with the
// engine, so the two can disagree.
class SimulatedJob {
 public:
  SimulatedJob(const JobPlan& plan, const SimulationOptions& options)
      : plan_(plan), options_(options), network_(plan, options) {}

  SimulatedRank& AddRank(const FakeProcess::Options& process);
  void SetTime(Micros now);
  // The whole job was suspended for so long, which no backend's timeout counts.
  void NoteSuspension(Micros duration);
  // Gives the rank's GPU and each of its threads one turn.
  void Advance(Rank number);
  void Interrupt();
  bool HasSucceeded() const;

 private:
  void Step(SimulatedRank& rank, SimulatedThread& thread);
  void Execute(SimulatedRank& rank, SimulatedThread& thread, const Op& op);
  void Call(SimulatedRank& rank, SimulatedThread& thread, const Op& op);
  void Record(SimulatedRank& rank, const Op& op, SimulatedWork& work);
  void Synchronize(SimulatedRank& rank, SimulatedThread& thread, uint32_t stream);
  void BeginJoin(SimulatedRank& rank, const Op& op);
  void Await(SimulatedRank& rank, SimulatedThread& thread, const std::vector<SimulatedWork*>& calls,
             const std::vector<uint32_t>& joins);
  bool FailIfHopeless(SimulatedRank& rank, const SimulatedWork& call);
  void Close(SimulatedRank& rank, SimulatedThread& thread, const Op& op);
  SimulatedWork& AddWork(SimulatedRank& rank, const Op& op, uint32_t stream);
  void Exit(SimulatedRank& rank, uint32_t code);
  void Die(SimulatedRank& rank, uint32_t signal);

  const JobPlan& plan_;
  const SimulationOptions& options_;
  std::deque<SimulatedRank> ranks_;
  SimulatedNetwork network_;
  SimulatedDevices devices_{ranks_, network_, options_};
  Micros now_ = 0;
};

}  // namespace lockstep::testing
