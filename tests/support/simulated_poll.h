#pragma once

#include "tests/support/simulated_rank.h"

namespace lockstep::testing {

// Records what a sender finds when it looks: blocked threads, how far each stream is, and a fault.
// What begins and ends between two polls leaves no such record.
void Poll(SimulatedRank& rank, const SimulationOptions& options);

}  // namespace lockstep::testing
