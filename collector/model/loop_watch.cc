#include "collector/model/loop_watch.h"

#include <algorithm>
#include <utility>

namespace lockstep {
namespace {

constexpr size_t kSkippedKept = 16;

}  // namespace

bool LoopWatch::SeeChange(uint64_t position, const Call& call) {
  bool has_skipped = false;
  for (uint32_t i = 0; i < call.spec->counters.size(); ++i) {
    const uint64_t source = call.spec->counter_sources[i];
    const int32_t value = call.counters[i];
    auto* counter = std::ranges::find(counters_, source, &Counter::source);
    if (counter == counters_.end()) {
      counters_[replaced_++ % kMaxCounters] = {source, value};
      continue;
    }
    const int64_t previous = std::exchange(counter->value, value);
    const int64_t change = value - previous;
    if (change <= 0) continue;  // The same iteration, or the loop has started again.
    if (counter->even && change > counter->stride && change % counter->stride == 0) {
      if (skipped_.size() == kSkippedKept) skipped_.erase(skipped_.begin());
      skipped_.push_back({position, call, i, previous + counter->stride});
      has_skipped = true;
    } else {
      counter->even = change == counter->stride || (counter->stride == 0 && change == 1);
      counter->stride = std::min<int64_t>(change, INT32_MAX);
    }
  }
  return has_skipped;
}

}  // namespace lockstep
