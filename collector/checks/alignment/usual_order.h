#pragma once

#include <cstdint>
#include <optional>

#include "collector/checks/alignment/history.h"
#include "collector/model/process.h"

namespace lockstep {

// Where the threads that use this group left their usual order, across all their groups, on the way
// to the call with this sequence number. The deviation's indices are into the process's recent
// calls.
std::optional<Deviation> FindDeviationUpTo(const Member& member, uint64_t call_id);

// Whether the sequence's process left its usual order on the way to its call at `position`. Empty
// if that call is no longer among its recent ones.
std::optional<bool> LeftUsualOrderBefore(const Sequence& sequence, uint64_t position);

}  // namespace lockstep
