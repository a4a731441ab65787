#pragma once

#include "collector/checks/round.h"

namespace lockstep {

// Warns of calls that have worked, but only by luck.
void CheckHazards(Round& round);

}  // namespace lockstep
