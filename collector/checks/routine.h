#pragma once

#include <cstdint>
#include <optional>

#include "collector/checks/habit.h"
#include "collector/model/process.h"

namespace lockstep {

// Where the process left its routine, across all its groups, on the way to the call with this
// sequence number. The lapse's indices are into its recent calls.
std::optional<Lapse> FindLapseUpTo(const Process& process, uint64_t sequence);

// Whether the track's process left its routine on the way to its call at `position`. Empty if that
// call is no longer among its recent ones.
std::optional<bool> LeftRoutineBefore(const Track& track, uint64_t position);

}  // namespace lockstep
