#pragma once

#include <optional>
#include <vector>

#include "collector/model/channel.h"

namespace lockstep {

// The iteration of the program in which two ranks parted.
struct When {
  std::vector<Label> counters;  // Outermost first, with their values.
  std::optional<int64_t> step;  // That of the outermost loop, if it is among them.
};

// Those of the call's counters on which the two agreed up to `end`. The others count a rank's own
// data, and would say nothing of its peer.
When WhenOf(const Call& call, const Sequence& a, const Sequence& b, uint64_t end);
// The counters of one rank.
When WhenOf(const Stack& stack);
When WhenOf(const SkippedIteration& iteration, const Sequence& a, const Sequence& b);

}  // namespace lockstep
