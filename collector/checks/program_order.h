#pragma once

#include "collector/model/call.h"

namespace lockstep {

// One rank's call, and the one before it.
struct Step {
  const Call* before = nullptr;  // Null at the start.
  const Call* call = nullptr;
};

// Which of two ranks, in step until now, has got further through the program.
enum class Lead { kUnknown, kFirst, kSecond };

// From loops alone: one rank has left a loop or begun its next iteration, and the other has not.
Lead LeadInLoops(const Step& first, const Step& second);
// From line numbers, where the two stacks part. Only a guess: the lines may be an `if` and its
// `else`.
Lead LeadInLines(const Step& first, const Step& second);

}  // namespace lockstep
