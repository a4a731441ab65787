#pragma once

#include <vector>

#include "collector/sources/live.h"

namespace lockstep {

// Something that follows a live collector. It is called on the collector's thread, so it must not
// block. It is destroyed after the last check and before the collector.
class Attachment {
 public:
  virtual ~Attachment() = default;

  // After each check, the last one included, with the findings that are new, revised or withdrawn.
  virtual void OnCheck(LiveCollector& collector, const std::vector<Finding>& changes) = 0;
};

}  // namespace lockstep
