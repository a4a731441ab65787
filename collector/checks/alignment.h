#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "collector/model/group.h"

namespace lockstep {

// How a suspect's calls came to differ from a reference's.
struct Story {
  enum class Type {
    kSkipped,    // The suspect left out `calls`.
    kExtra,      // It added `calls`.
    kSwapped,    // It made `calls`, given in the reference's order, in another.
    kDifferent,  // It made another call in place of the reference's, or nothing more can be said.
  };

  Type type = Type::kDifferent;
  uint64_t start = 0;  // Where the drift began.
  std::vector<Call> calls;
  std::optional<Leap> leap;  // The suspect's dropped iteration, if that is where it began.
};

// Whether the tracks' calls at `position` are the two ends of one call: made at one place, or at
// two that were paired the last time too, as when a root broadcasts from a branch of its own.
bool AreCounterparts(const Track& a, const Track& b, uint64_t position);

// Explains why the tracks differ at `position`. The reference has a call there. So has the suspect,
// unless it has ended just short of it.
Story Align(const Track& reference, const Track& suspect, uint64_t position);

// Whether the track's call at `position` is other than its own history predicts, in its place
// in the program or in one `aspect` of its arguments.
std::optional<bool> BreaksHabitAt(const Track& track, uint64_t position, Difference aspect);

// An iteration that the suspect alone dropped, by `position`, of a loop that the reference is in.
std::optional<Leap> FindLoneLeap(const Track& reference, const Track& suspect, uint64_t position);

}  // namespace lockstep
