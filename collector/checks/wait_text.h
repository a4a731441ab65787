#pragma once

#include "collector/checks/wait_causes.h"
#include "collector/finding.h"

namespace lockstep {

// Everything but the severity and the times. `waited` is how long the longest wait has lasted.
Finding TellWait(const Attempt& attempt, const WaitGraph& graph, const WaitCause& cause,
                 Micros waited);

}  // namespace lockstep
