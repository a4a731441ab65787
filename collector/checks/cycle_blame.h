#pragma once

#include "collector/checks/wait_causes.h"

namespace lockstep {

// The ranks that broke step and so closed a cycle, or none if the evidence cannot choose.
Ranks BlameInCycle(const WaitGraph& graph, const WaitCause& cause);

}  // namespace lockstep
