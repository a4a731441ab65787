#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "collector/model/call.h"

namespace lockstep {

// A loop counter that had risen evenly passed over a value: an iteration made no call.
struct SkippedIteration {
  uint64_t position = 0;
  Call call;             // The first call after the iteration.
  uint32_t counter = 0;  // Index into call.counters.
  int64_t first_missed = 0;
};

// Watches one rank's calls for skipped. A dropped step may pair wrongly for hours before any call
// is unequal, far longer than calls are kept.
class LoopWatch {
 public:
  // True if an iteration was skipped just before this call.
  bool See(uint64_t position, const Call& call);
  // The most recent ones, oldest first.
  const std::vector<SkippedIteration>& skipped() const { return skipped_; }

 private:
  struct Counter {
    uint64_t source = 0;
    int64_t value = 0;
    int64_t stride = 0;
    bool even = false;
  };

  std::array<Counter, kMaxCounters> counters_{};
  uint32_t replaced_ = 0;
  std::vector<SkippedIteration> skipped_;
};

}  // namespace lockstep
