#pragma once

#include "collector/checks/round.h"

namespace lockstep {

// Reports ranks that ended first, and tells them from those that ended because of it and from a
// job that was interrupted as a whole.
void CheckEndings(Round& round);

}  // namespace lockstep
