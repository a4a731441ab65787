#include "collector/checks/alignment/when.h"

#include <algorithm>

#include "collector/checks/alignment/program_order.h"

namespace lockstep {
namespace {

bool AgreeOnCounter(const Sequence& a, const Sequence& b, uint64_t source, uint64_t end) {
  for (uint64_t at = end - std::min(end, thresholds::kCallsToShareCounter); at < end; ++at) {
    if (a.At(at) == nullptr || b.At(at) == nullptr) continue;
    const std::optional<int32_t> first = CounterFrom(*a.At(at), source);
    const std::optional<int32_t> second = CounterFrom(*b.At(at), source);
    if (first && second && first != second) return false;
  }
  return true;
}

}  // namespace

When WhenOf(const Call& call, const Sequence& a, const Sequence& b, uint64_t end) {
  const CallSpec& spec = *call.spec;
  const bool has_all = spec.keys.size() + spec.counters.size() == spec.labels.size();
  When when;
  for (size_t i = spec.counters.size(); i-- > 0;) {
    const Label& label = spec.labels[spec.counters[i]];
    if (call.counters[i] == Call::kTooLarge || !AgreeOnCounter(a, b, label.source, end)) continue;
    when.counters.emplace_back(label).number = call.counters[i];
    if (has_all && i + 1 == spec.counters.size()) when.step = call.counters[i];
  }
  return when;
}

When WhenOf(const SkippedIteration& iteration, const Sequence& a, const Sequence& b) {
  Call missed = iteration.call;
  std::fill_n(missed.counters.begin(), iteration.counter, Call::kTooLarge);
  missed.counters[iteration.counter] = static_cast<int32_t>(iteration.first_missed);
  return WhenOf(missed, a, b, iteration.position);
}

}  // namespace lockstep
