#pragma once

#include <cstdint>
#include <string>

#include "tests/support/program.h"

namespace lockstep::testing {

struct RandomJob {
  JobPlan plan;
  bool nccl = false;
  std::string description;
  Rank culprit = 0;  // If it has a fault.
  // Two ranks disagree on a size that changes with every step, so neither history can tell.
  bool may_blame_two = false;
};

// A data, tensor and pipeline parallel job of 2 to 64 ranks, with the oddities of correct ones:
// rank-specific lines and keys, sizes that change, slow ranks and lost records. `with_fault` adds
// one fault to one rank, after some steps have shown what is usual. `extra_steps` come before it.
RandomJob MakeRandomJob(uint64_t seed, bool with_fault, int64_t extra_steps = 0,
                        Rank most_ranks = 64);

}  // namespace lockstep::testing
