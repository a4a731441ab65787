#pragma once

#include <string>

#include "tests/support/simulation.h"

namespace lockstep::testing {

// A job that repeats one step dozens of times. In most, one rank then does something else.
struct RandomRoutineJob {
  JobPlan plan;
  SimulationOptions options;
  std::string description;
};

RandomRoutineJob MakeRandomRoutineJob(uint64_t seed);

}  // namespace lockstep::testing
