#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <vector>

#include "collector/sources/live.h"

namespace lockstep {

// Decides when a job with an error is ended: once its members have been heard and its stacks taken.
class AbortWatch {
 public:
  // Returns the serials of the attempts to end now. Only those that asked for it are among them.
  std::vector<uint32_t> Step(LiveCollector& collector, const std::vector<Finding>& changes);

 private:
  struct Fault {
    std::map<uint32_t, bool> awaits_members;  // By the id of each open error.
    Micros seen_at = 0;
    std::optional<Micros> stacks_asked_at;
  };

  static bool IsDue(LiveCollector& collector, uint32_t attempt, Fault& fault);

  std::map<uint32_t, Fault> faults_;
};

}  // namespace lockstep
