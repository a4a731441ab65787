#pragma once

#include <map>
#include <set>
#include <string>

#include "collector/checks/round.h"

namespace lockstep {

// Notes hosts from which nothing arrives while the job's other hosts report. It blames no rank,
// since the job may be running on without us.
class ReachabilityCheck {
 public:
  void Run(Round& round);

 private:
  void Survey(const Round& round);

  std::map<std::string, Micros> suspected_at_;
  std::set<std::string> lost_;  // In the latest outage, those that are back too.
  Ranks lost_ranks_;
  Finding finding_{.kind = Kind::kUnreachable, .severity = Severity::kNote, .count = 0};
  Micros surveyed_at_ = 0;
};

}  // namespace lockstep
