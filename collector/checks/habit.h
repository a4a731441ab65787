#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

// What a rank's own history says that it does next. Calls are given as tokens: equal numbers for
// calls that are to count as the same.
namespace lockstep {

// The distance back to the earlier point whose lead-up is most like that of the end of `tokens`.
// Empty if the last token has not been seen before.
std::optional<size_t> FindPeriod(std::span<const uint64_t> tokens);

// Whether the last token is other than the ones before it predict. Empty if they predict nothing.
std::optional<bool> BreaksHabit(std::span<const uint64_t> tokens);

}  // namespace lockstep
