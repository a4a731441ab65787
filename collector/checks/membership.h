#pragma once

#include "collector/diagnosis/diagnosis.h"
#include "collector/diagnosis/references.h"

namespace lockstep {

// Processes announced one group with different sizes or members.
struct UnequalGroups {
  struct Variant {
    GroupRef group;
    Ranks ranks;
    Stack made_at;
    Stack waits_at;  // Only where it is not known where they made it.
  };

  Variant odd;
  Variant reference;
  bool is_world = false;
};

struct DuplicateRank {
  Rank rank = 0;  // Within the group.
  uint32_t size = 0;
  Stack made_at;
  ProcessRef first;
  ProcessRef second;
  Ranks unclaimed;
  std::optional<Rank> meant;  // What its launcher calls the one of the two that has it wrong.
};

struct MembershipCheck {
  static Diagnoses Run(const CheckInput& input);
};

}  // namespace lockstep
