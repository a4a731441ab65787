// What follows from facts that were each true at a moment of their own.
#pragma once

#include <set>
#include <vector>

#include "collector/checks/waiting/wait_causes.h"

namespace lockstep {

std::set<const Process*> FindStaleSnapshots(const Attempt& attempt);

// A call that needs every member, and that one has finished, is over: the others had only not been
// seen to leave it. It stays a node only where a GPU that is still in it holds up other calls.
void CutOffWhatIsOver(WaitGraph& graph);

// Whether the ranks of a cycle are blocked in its calls, rather than about to post the next ones:
// they have been through these calls before, one at a time and in one order.
bool HistoryShowsBlocking(const WaitGraph& graph, const WaitCause& cycle);

// The nearest that snapshots without times come to showing a hang: they were taken at an abort,
// they agree with each other, and the wait has spread from a few ranks to all the others.
bool IsAtStandstill(const Attempt& attempt, const WaitGraph& graph,
                    const std::vector<WaitCause>& causes);

}  // namespace lockstep
