#pragma once

#include <map>

#include "collector/checks/alignment/decision.h"
#include "collector/diagnosis/diagnosis.h"

namespace lockstep {

// The culprits' counter has passed over a value that the others' has not.
struct DriftedCounter {
  Ranks others;
  CallRef missed;  // The others' call.
  CallRef made;    // The culprits' call that it was paired with.
  Secret counter;
  int64_t missed_value = 0;
  int64_t made_value = 0;
  When when;
  std::optional<Decision> decision;
};

// The culprits made `second` before `first`.
struct SwappedLines {
  Ranks others;
  CallRef first;
  CallRef second;
  When when;
};

// Warns of ranks that had been in step and no longer are, though all their calls match.
class DriftCheck {
 public:
  Diagnoses Run(const CheckInput& input);

 private:
  void Keep(Diagnosis diagnosis, const Channel& channel, const Slip& slip);

  std::map<uint64_t, uint64_t> examined_until_;  // By channel.
  std::map<uint64_t, Diagnosis> found_;          // By id.
};

}  // namespace lockstep
