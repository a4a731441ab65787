#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "collector/model/group.h"

// Explains unequal calls by the cost that costs.h states.
namespace lockstep {

// How a suspect's calls came to differ from a reference's.
struct Edit {
  enum class Type {
    kSkipped,    // The suspect left out `calls`.
    kExtra,      // It added `calls`.
    kSwapped,    // It made `calls`, given in the reference's order, in another.
    kDifferent,  // It made another call in place of the reference's, or nothing more can be said.
  };

  Type type = Type::kDifferent;
  uint64_t start = 0;  // Where the drift began.
  std::vector<Call> calls;
  std::optional<SkippedIteration>
      iteration;  // The suspect's dropped iteration, if that is where it began.
};

// The cheapest edit that explains why the two differ at `position`. The reference has a call there.
// So has the suspect, unless it has ended just short of it.
Edit Align(const Sequence& reference, const Sequence& suspect, uint64_t position);

// Which of two whose calls at `position` differ is at fault. Null if the evidence cannot choose.
const Sequence* FaultyInCollective(const Sequence& a, const Sequence& b, uint64_t position);
const Sequence* FaultyInPair(const Sequence& a, const Sequence& b, uint64_t position);

}  // namespace lockstep
