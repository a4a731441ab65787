#pragma once

#include <cstdint>
#include <functional>
#include <optional>

#include "collector/finding.h"
#include "collector/model/group.h"

namespace lockstep {

// Whether two members' calls at the disputed position put them on one side.
using SameSide = std::function<bool(const CallSpec&, const CallSpec&)>;

// Sorts the members that have reached `position` into sides, decides by majority and then by each
// rank's own history which side is at fault, and tells how. Empty if fewer than two sides' calls
// are still kept.
std::optional<Finding> Blame(const Channel& channel, uint64_t position, const SameSide& same_side);

}  // namespace lockstep
