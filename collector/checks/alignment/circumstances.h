// What the calls around a difference say of its reason.
#pragma once

#include <optional>

#include "collector/checks/alignment/alignment.h"

namespace lockstep {

// Whether both use the group from several threads, and made the call at `position` from different
// ones.
bool ThreadsRace(const Sequence& a, const Sequence& b, uint64_t position);

// The position of the exchange in the forward pass whose gradients the one at `position` returns.
std::optional<uint64_t> FindForwardExchange(const Sequence& sequence, uint64_t position);

// Moves a skip back among calls that look alike, to where the suspect's counters leapt. False if
// they do not say.
bool PlaceByCounters(const Sequence& reference, const Sequence& suspect, uint64_t alike_before,
                     Edit& edit);

}  // namespace lockstep
