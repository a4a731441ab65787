#pragma once

#include <map>
#include <set>
#include <string>

#include "collector/diagnosis/diagnosis.h"

namespace lockstep {

struct Outage {
  std::set<std::string> hosts;  // Those that are back too.
  Ranks ranks;
  Micros began_at = 0;
  std::optional<Micros> ended_at;
};

// Notes hosts from which nothing arrives while the job's other hosts report. It blames no rank,
// since the job may be running on without us.
class ReachabilityCheck {
 public:
  Diagnoses Run(const CheckInput& input);

 private:
  void Survey(const CheckInput& input);

  std::map<std::string, Micros> suspected_at_;
  Outage latest_;
  uint32_t outages_ = 0;
  Micros surveyed_at_ = 0;
};

}  // namespace lockstep
