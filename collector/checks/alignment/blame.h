#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "collector/checks/alignment/alignment.h"
#include "collector/checks/alignment/circumstances.h"
#include "collector/checks/alignment/decision.h"
#include "collector/diagnosis/diagnosis.h"
#include "collector/diagnosis/references.h"

namespace lockstep {

// How the calls of one side came to differ from those of the side that is taken to be right.
struct Dispute {
  struct Calls {
    std::optional<CallRef> reference;
    std::optional<CallRef> suspect;
  };

  Ranks reference;
  Ranks suspect;
  bool decided = true;  // Otherwise the evidence fits the reverse edit as well.
  Edit::Type edit = Edit::Type::kDifferent;
  uint64_t start = 0;     // Where the drift began.
  uint64_t position = 0;  // Where it showed.
  Calls at_start;
  Calls at_position;
  size_t edited_count = 0;
  std::vector<CallRef> edited;  // The first few of those skipped, added or swapped.
  std::optional<SkippedIteration> iteration;
  uint64_t alike_before = 0;  // Calls before a skipped one that cannot be told from it.
  When when;
  std::optional<Decision> decision;
  std::optional<ListDifference> lists;
  bool threads_race = false;
  std::optional<CallRef> forward;  // The suspect's, if it skipped the backward half of this call.
};

// Equal for sides that did the same thing.
uint64_t MistakeOf(const Dispute& dispute);

struct UnequalCalls {
  struct Row {
    uint64_t position = 0;
    std::vector<std::optional<CallRef>> calls;  // One for each side.
  };

  GroupRef group;
  std::vector<Dispute> disputes;  // The one that began first is in front.
  std::vector<Ranks> sides;
  std::vector<Row> rows;
  std::optional<RecentSignal> signal;

  Kind kind() const;
};

// Ranks that made the same calls, and the sequence of one of them.
struct Side {
  Ranks ranks;
  const Sequence* sequence = nullptr;
};

UnequalCalls CompareSides(const Side& reference, const Side& suspect, uint64_t position);

// Why `other`, which has ended just short of `position`, did not make the call there.
std::optional<Decision> DecisionToLeave(const Side& maker, const Side& other, uint64_t position);

struct Blame {
  Ranks culprits;
  Ranks waiting;  // Empty if the evidence cannot choose.
  bool awaits_members = false;
  UnequalCalls calls;
};

// Whether two members' calls at the disputed position put them on one side.
using SameSide = std::function<bool(const CallSpec&, const CallSpec&)>;

// Sorts the members that have reached `position` into sides, and decides by majority and then by
// each rank's own history which is at fault. Empty if fewer than two sides' calls are still kept.
std::optional<Blame> AssignBlame(const Channel& channel, uint64_t position,
                                 const SameSide& same_side);

}  // namespace lockstep
