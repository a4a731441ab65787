#pragma once

#include <vector>

#include "collector/checks/wait_graph.h"
#include "collector/finding.h"

namespace lockstep {

// What a job's dumps show at the end of its chains of waits.
struct Holdup {
  enum class Type {
    kAbsent,      // The culprits have not made a call, and wait in none.
    kDevice,      // They have not finished calls that their peers have.
    kUnseen,      // No dump says where some member is.
    kUnfinished,  // Every member has made the call.
  };

  Type type = Type::kAbsent;
  std::vector<const Process*> culprits;
  std::vector<size_t> meetings;  // Where it shows, and then all that wait behind those.
};

// The finding, but for its severity.
Finding TellHoldup(const WaitGraph& graph, const Holdup& holdup);

// For members that lack the call with which the dump of `leader` ends.
Finding TellLastCall(const Track& leader, const std::vector<const Track*>& behind);

}  // namespace lockstep
