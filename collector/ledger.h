#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "collector/finding.h"

namespace lockstep {

// What the checks hold true now, each finding under a key that stays while its details change.
using Claims = std::vector<std::pair<std::string, Finding>>;

// Turns the checks' current claims into numbered findings, their revisions and withdrawals.
class Ledger {
 public:
  // Replaces all that is claimed of one attempt, most fundamental first.
  void Update(uint32_t attempt_serial, uint32_t attempt_number, Claims claims, Micros now);

  // New, revised and withdrawn findings since the last call.
  std::vector<Finding> TakeChanges() { return std::exchange(changes_, {}); }
  // By severity, then attempt, then as the checks ordered them.
  std::vector<Finding> Findings() const;

 private:
  std::map<uint32_t, Claims> attempts_;
  std::vector<Finding> changes_;
  uint32_t next_id_ = 1;
};

}  // namespace lockstep
