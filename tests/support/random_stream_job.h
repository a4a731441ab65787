#pragma once

#include <cstdint>
#include <string>

#include "tests/support/simulation.h"

namespace lockstep::testing {

struct RandomStreamJob {
  JobPlan plan;
  SimulationOptions options;
  std::string description;
  // It uses two communicators in different orders, which works but is a hazard.
  bool may_warn = false;
  // If it has a fault.
  Kind kind = Kind::kDeadlock;
  Rank culprit = 0;
};

// A NCCL job of 2 to 12 ranks with overlapping groups, a stream for each, Gloo beside them, further
// threads, graphs and kernels of any length. A few are long enough to wrap the engine's windows.
// `with_fault` gives one rank a tied opposite order, a stuck GPU or a kernel that faults.
// A brief one has few ranks, few steps and short delays, which makes it cheap.
RandomStreamJob MakeRandomStreamJob(uint64_t seed, bool with_fault, bool is_brief = false);

}  // namespace lockstep::testing
