#pragma once

#include <cstdint>
#include <optional>

#include "collector/model/call.h"

namespace lockstep {

// One rank's call, and the one before it.
struct Step {
  const Call* before = nullptr;  // Null at the start.
  const Call* call = nullptr;    // Null if the rank has ended.
};

// Which of two ranks, in step until now, has got further through the program.
enum class Lead { kUnknown, kFirst, kSecond };

// These two need a call from each.
// From loops alone: one rank has left a loop or begun its next iteration, and the other has not.
Lead LeadInLoops(const Step& first, const Step& second);
// From line numbers, where the two stacks part. Only a guess: the lines may be an `if` and its
// `else`.
Lead LeadInLines(const Step& first, const Step& second);

// The value at this call of the counter of `loop`, which is named by its label's source.
std::optional<int32_t> CounterFrom(const Call& call, uint64_t loop);
// Whether the counters that both calls have are equal. Empty if they have none in common.
std::optional<bool> InSameIteration(const Call& a, const Call& b);
// Whether `first` was in another iteration of `loop` than `second`, and alone has left the loop.
bool HasRunOutFirst(const Step& first, const Step& second, uint64_t loop);
// Whether the call is made on the same line as the one before it, for another key.
bool IsNextKey(const Step& step);

}  // namespace lockstep
