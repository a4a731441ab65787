#pragma once

#include <map>
#include <vector>

#include "collector/session/check_observer.h"

namespace lockstep {

// Prints the revisions of a finding that a person needs.
class Announcer : public CheckObserver {
 public:
  void OnCheck(LiveCollector& collector, const std::vector<Finding>& changes) override;
  // Prints the errors again whose stacks arrived after they were printed.
  void OnAbort(const Report& report) override;
  void OnConclusion(const Report& report) override;

 private:
  void Print(const Finding& finding, bool brings_error);

  std::map<uint32_t, Finding> printed_;
};

}  // namespace lockstep
