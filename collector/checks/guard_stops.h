#pragma once

#include <map>

#include "collector/checks/alignment/blame.h"

namespace lockstep {

struct StoppedCall {
  GroupRef group;
  GuardStop::Reason reason = GuardStop::Reason::kArguments;
  std::optional<UnequalCalls> calls;  // Unless they are gone.
  // The suspect's and the others'. Each is a label of one of those calls.
  const Label* suspect_key = nullptr;
  const Label* reference_key = nullptr;
};

// Finds calls that the guard stopped though the backend would have carried them out. The others are
// a divergence.
class GuardStopsCheck {
 public:
  Diagnoses Run(const CheckInput& input);

 private:
  struct Explained {
    uint64_t position = 0;
    size_t arrivals = 0;
    std::optional<Diagnosis> diagnosis;
  };

  std::map<uint64_t, Explained> explained_;  // By channel.
};

}  // namespace lockstep
