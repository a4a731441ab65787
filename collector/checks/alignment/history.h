#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

// What a rank's own history says that it does next. Calls are given as tokens: equal numbers for
// calls that are to count as the same.
namespace lockstep {

struct Period {
  size_t distance = 0;
  size_t matched = 0;  // How many tokens up to the end repeat those so far back.
};

// The distance back to the earlier point whose lead-up is most like that of the end of `tokens`.
// Empty if the last token has not been seen before.
std::optional<Period> FindPeriod(std::span<const uint64_t> tokens);

struct Deviation {
  size_t index = 0;
  size_t expected = 0;  // The index of an earlier token like the one that was due.
};

// The recent token that broke the longest pattern, if that held for longer than it has been broken.
std::optional<Deviation> FindRecentDeviation(std::span<const uint64_t> tokens);

}  // namespace lockstep
