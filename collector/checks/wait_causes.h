#pragma once

#include <functional>
#include <vector>

#include "collector/checks/wait_graph.h"

namespace lockstep {

// Something at the end of a chain of waits.
struct WaitCause {
  enum class Type {
    kCycle,
    kAbsent,     // Ranks that wait for nobody, or that were never seen.
    kTransport,  // All are there, and nothing happens.
    kDeparted,   // A member has exited cleanly or given the group up, and nothing else says so.
    kUnknown,    // The records do not say where some member is.
  };

  Type type = Type::kAbsent;
  // Where it shows directly. For a cycle, one round of it, in order.
  std::vector<size_t> meetings;
  std::vector<WaitGraph::Edge> cycle;  // cycle[i] leaves meetings[i].
  WaitGraph::Certainty certainty = WaitGraph::Certainty::kSure;
  std::vector<size_t> held_up;  // These meetings, and all that wait behind them.
};

struct WaitCauses {
  std::vector<WaitCause> causes;
  std::vector<bool> explained;  // By meeting: it waits, at some remove, for an explained one.
};

WaitCauses FindWaitCauses(const WaitGraph& graph,
                          const std::function<bool(const WaitGraph::Meeting&)>& is_explained);

}  // namespace lockstep
