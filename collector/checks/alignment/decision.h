#pragma once

#include <optional>

#include "collector/checks/alignment/when.h"
#include "collector/checks/alignment/witness.h"
#include "collector/diagnosis/references.h"

namespace lockstep {

// The statement that sent two sides apart.
struct Decision {
  Interned<Frame> frame;  // In its file and, unless it adds a key, in its function.
  Branch branch;
  size_t depth = 0;  // Of that frame among the call's own, from the outermost.
  std::vector<std::pair<Rank, TestedValue>>
      values;  // That it read, unless the sides agree on them.
};

// A call that only one side made, and what shows how far the other side went with it.
struct OneSidedCall {
  const CallRef& call;
  const Ranks& makers;
  const Call* before = nullptr;   // The makers' previous call, which the others made too.
  const Call* instead = nullptr;  // The others' next call.
  const Call* others_before = nullptr;
  Witness maker;
  Witness other;
};

// Strikes out the statements on the way to the call that both sides are known to have passed alike.
// Empty unless just one is left.
std::optional<Decision> FindDecision(const OneSidedCall& one_sided, const When& when);

// The condition under which the makers' call has `key` among its packed keys.
std::optional<Decision> FindDecisionOfKey(const OneSidedCall& one_sided, const Secret& key);

}  // namespace lockstep
