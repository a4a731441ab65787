// Says which losses of time are slowdowns. They are no faults, so nothing folds them.
#pragma once

#include <optional>
#include <vector>

#include "collector/diagnosis/grades.h"
#include "collector/diagnosis/references.h"
#include "collector/model/attempt.h"

namespace lockstep {

struct SlowdownDiagnosis {
  SlowCause cause = SlowCause::kCode;
  Ranks ranks;
  std::vector<std::string> hosts;  // Of the first few.
  bool takes_turns = false;
  bool is_sampled = false;
  Micros lost = 0;
  Micros run = 0;                     // From the first call on.
  std::vector<Losses::Place> places;  // With the time beyond the peers'. The most first.
  Interned<CallSpec> call;            // The one that they came late to, or that was slow.
  std::optional<GroupRef> group;      // Of a slow call.

  uint32_t rounds = 0;
  std::vector<RoundMark> marks;  // Of the first ones.
  RoundMark last;
  uint32_t every = 0;  // So many steps, or 0 if they come unevenly.
  Micros began_after = 0;
  Micros began_at = 0;
  bool goes_on = false;
};

std::vector<SlowdownDiagnosis> FindSlowdowns(const Attempt& attempt);

}  // namespace lockstep
