#pragma once

#include <vector>

#include "collector/model/attempt.h"
#include "collector/wording/finding.h"

namespace lockstep {

// The ranks whose stacks are equal from the outermost frame to this one.
struct StackNode {
  CodeLine code;
  Ranks ranks;
  std::vector<StackNode> children;  // Most ranks first, so that the odd ones come last.
};

// Where the process is: its sampled stack, or else where it raised, waits or last called. Null if
// nothing is known.
const Site* CurrentSite(const Process& process);
// The outermost frames of all ranks' current sites.
std::vector<StackNode> MergeStacks(const Attempt& attempt);

}  // namespace lockstep
