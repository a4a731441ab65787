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
  bool See(uint64_t position, const Call& call) {
    // Most calls are in the iteration of the one before.
    const size_t count = call.spec->counters.size();
    size_t same = 0;
    while (same < count && counters_[same].source == call.spec->counter_sources[same] &&
           counters_[same].value == call.counters[same]) {
      ++same;
    }
    return same < count && SeeChange(position, call);
  }
  // For iterations whose calls it does not get to see.
  void Advance(uint64_t source, int64_t by) {
    for (Counter& counter : counters_) counter.value += counter.source == source ? by : 0;
  }
  // The most recent ones, oldest first.
  const std::vector<SkippedIteration>& skipped() const { return skipped_; }

 private:
  struct Counter {
    uint64_t source = 0;
    int32_t value = 0;
    uint32_t stride : 31 = 0;
    uint32_t even : 1 = 0;
  };

  bool SeeChange(uint64_t position, const Call& call);

  std::array<Counter, kMaxCounters> counters_{};
  uint32_t replaced_ = 0;
  std::vector<SkippedIteration> skipped_;
};

}  // namespace lockstep
