#pragma once

#include <vector>

#include "collector/checks/waiting/wait_graph.h"

namespace lockstep {

// Something at the end of a chain of waits.
struct WaitCause {
  enum class Type {
    kCycle,
    kAbsent,      // Ranks that wait for nobody, or that were never seen.
    kLiveGraph,   // A group cannot close while a CUDA graph holds it.
    kUnfinished,  // All are there, and nothing happens.
    kLagging,     // Some have not finished a call that the others have.
    kDeparted,    // A member has exited cleanly or given the group up, and nothing else says so.
    kUnknown,     // The records do not say where some member is.
  };

  Type type = Type::kAbsent;
  // Where it shows directly. For a cycle, one round of it, in order.
  std::vector<size_t> nodes;
  std::vector<WaitGraph::Edge> cycle;  // cycle[i] leaves nodes[i].
  WaitGraph::Certainty certainty = WaitGraph::Certainty::kSure;
  std::vector<size_t> held_up;  // These nodes, and all that wait behind them.

  // Otherwise the ranks are only known to be waiting.
  bool IsDeadlock() const {
    return type == Type::kCycle && certainty != WaitGraph::Certainty::kPossible;
  }
};

std::vector<WaitCause> FindWaitCauses(const WaitGraph& graph);

// For a cause other than a cycle.
std::vector<const Member*> CulpritsOf(const WaitGraph& graph, const WaitCause& cause);

}  // namespace lockstep
