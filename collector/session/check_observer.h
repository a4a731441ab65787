#pragma once

#include <vector>

#include "collector/sources/live.h"

namespace lockstep {

// Something that follows a live collector. It is called on the collector's thread, so it must not
// block. It is destroyed after the last check and before the collector.
class CheckObserver {
 public:
  virtual ~CheckObserver() = default;

  // After each check, the last one included, with the findings that are new, revised or withdrawn.
  virtual void OnCheck(LiveCollector& collector, const std::vector<Finding>& changes) = 0;
  // When a job is about to be ended, and its stacks have been taken.
  virtual void OnAbort(const Report& /*report*/) {}
  virtual void OnConclusion(const Report& /*report*/) {}
};

}  // namespace lockstep
