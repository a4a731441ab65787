#pragma once

#include <random>
#include <vector>

#include "tests/support/simulated_rank.h"

namespace lockstep::testing {

// Runs the work that hosts have queued, in the order that CUDA and NCCL keep: each stream's in
// turn, each communicator's in turn whatever the streams, and nothing before an event it waits for.
class SimulatedDevices {
 public:
  SimulatedDevices(std::deque<SimulatedRank>& ranks, SimulatedNetwork& network,
                   const SimulationOptions& options)
      : ranks_(ranks), network_(network), options_(options), random_(Mix(options.seed, 1)) {}

  void Queue(SimulatedRank& rank, SimulatedWork& work);
  // Completes the rank's calls that every member is running now.
  void Advance(SimulatedRank& rank);

  std::optional<Micros> first_fault_at() const { return first_fault_at_; }

 private:
  void Settle(SimulatedRank& rank);
  void Start(SimulatedRank& rank, SimulatedWork& work);
  void TryToFinish(SimulatedRank& rank, SimulatedWork& work);

  std::deque<SimulatedRank>& ranks_;
  SimulatedNetwork& network_;
  const SimulationOptions& options_;
  std::mt19937_64 random_;
  std::optional<Micros> first_fault_at_;
};

}  // namespace lockstep::testing
