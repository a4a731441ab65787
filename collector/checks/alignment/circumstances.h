// What the calls around a difference say of its reason.
#pragma once

#include <optional>

#include "collector/checks/alignment/alignment.h"
#include "collector/diagnosis/diagnosis.h"

namespace lockstep {

// Whether both use the group from several threads, and made the call at `position` from different
// ones.
bool ThreadsRace(const Sequence& a, const Sequence& b, uint64_t position);

// The position of the exchange in the forward pass whose gradients the one at `position` returns.
std::optional<uint64_t> FindForwardExchange(const Sequence& sequence, uint64_t position);

// How the keys that were packed into two calls' tensors differ, or the names that DDP broadcasts.
struct ListDifference {
  Label::Role role = Label::Role::kPackedKeys;
  std::vector<Secret> only_suspects;
  std::vector<Secret> only_references;
  // Where both have all names: the suspect has the first before the second.
  std::optional<std::pair<Secret, Secret>> swapped;
};
std::optional<ListDifference> CompareLists(const CallSpec& reference, const CallSpec& suspect);

struct RecentSignal {
  uint32_t signal = 0;
  Ranks ranks;  // Empty if it came to the job as a whole.
};
// One that members got shortly before their calls on the channel diverged.
std::optional<RecentSignal> FindRecentSignal(const CheckInput& input, const Channel& channel);

// Moves a skip back among calls that look alike, to where the suspect's counters leapt. False if
// they do not say.
bool PlaceByCounters(const Sequence& reference, const Sequence& suspect, uint64_t alike_before,
                     Edit& edit);

}  // namespace lockstep
