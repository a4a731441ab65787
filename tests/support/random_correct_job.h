#pragma once

#include <cstdint>
#include <string>

#include "tests/support/simulation.h"

namespace lockstep::testing {

struct RandomCorrectJob {
  SimulatedLaunch launch;
  std::string description;
};

// One to three worlds, each from MakeRandomJob or MakeRandomStreamJob, that may be restarted by
// their launcher or in process, and be suspended. Most are small, so that very many can be run.
RandomCorrectJob MakeRandomCorrectJob(uint64_t seed);

}  // namespace lockstep::testing
