#pragma once

#include "collector/checks/round.h"

namespace lockstep {

// Reports processes that disagree on a group's size or members, or that claim one rank.
void CheckMembership(Round& round);

}  // namespace lockstep
