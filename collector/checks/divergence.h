#pragma once

#include <unordered_map>

#include "collector/checks/alignment/blame.h"

namespace lockstep {

// A message, or one part of a ragged exchange, that is not what its receiver expects.
struct UnequalMessage {
  GroupRef group;
  uint64_t position = 0;
  Rank sender = 0;
  Rank receiver = 0;
  CallRef sent;
  CallRef received;
  std::optional<std::pair<uint64_t, uint64_t>>
      shares;  // Elements sent and expected, in an exchange.
  When when;
};

// Finds unequal calls at one position: skipped, extra, reordered and mismatch.
class DivergenceCheck {
 public:
  Diagnoses Run(const CheckInput& input);

 private:
  struct Explained {
    uint64_t evidence = 0;  // The calls and stacks that it was explained with. More may say more.
    uint64_t position = 0;
    std::optional<Diagnosis> diagnosis;
  };

  std::unordered_map<uint64_t, Explained> explained_;  // By channel.
};

}  // namespace lockstep
