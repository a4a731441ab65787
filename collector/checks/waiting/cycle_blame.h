#pragma once

#include "collector/checks/waiting/wait_causes.h"

namespace lockstep {

struct CycleBlame {
  Ranks ranks;  // None if the evidence cannot choose.
  // Where the first of them left its usual order, if that is the evidence.
  const RecentCall* made = nullptr;
  const RecentCall* usual = nullptr;
};

// Who broke step and so closed a cycle.
CycleBlame BlameInCycle(const WaitGraph& graph, const WaitCause& cause);

}  // namespace lockstep
