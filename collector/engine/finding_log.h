#pragma once

#include <map>
#include <string>
#include <utility>
#include <vector>

#include "collector/diagnosis/diagnosis.h"
#include "collector/wording/redactor.h"

namespace lockstep {

// Turns what the checks hold true now into numbered findings, their revisions and withdrawals.
class FindingLog {
 public:
  // Replaces all that is held of one attempt, most fundamental first.
  void Update(const Attempt& attempt, const Settings& settings, Diagnoses diagnoses, Micros now);

  // New, revised and withdrawn findings since the last call.
  std::vector<Finding> TakeChanges() { return std::exchange(changes_, {}); }

  // By severity, then attempt, then most fundamental first.
  std::vector<Finding> Findings(Redactor& redactor) const;

 private:
  struct Logged {
    Diagnosis diagnosis;
    Finding finding;
  };

  std::map<uint32_t, std::vector<Logged>> attempts_;
  std::vector<Finding> changes_;
  uint32_t next_id_ = 1;
};

}  // namespace lockstep
