#pragma once

#include <cstdint>
#include <unordered_map>
#include <unordered_set>

#include "collector/checks/wait_causes.h"

// What dumps prove, though each was taken at a moment of its own.
namespace lockstep {

// Whether no member can finish the call before all have made it. Dumps do not record roots.
bool NeedsEveryMember(const CallSpec& spec);

struct SnapshotFacts {
  explicit SnapshotFacts(const Attempt& attempt);

  // Whether the call needs every member, and one of them has finished it.
  bool IsFinishedElsewhere(const PendingCall& call) const;

  // For each channel of collectives, the member with the most finished calls, and their number.
  std::unordered_map<const Channel*, std::pair<const Track*, uint64_t>> leaders;
  // Those that lack a call which a peer has finished, so that their dumps are older than the
  // peer's.
  std::unordered_set<const Process*> outdated;
};

// Whether the ranks of a cycle are blocked in its calls, rather than about to post the next ones.
bool IsCycleProven(const WaitGraph& graph, const WaitCause& cycle);

}  // namespace lockstep
