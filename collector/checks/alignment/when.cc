#include "collector/checks/alignment/when.h"

#include <algorithm>
#include <utility>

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

template <typename Predicate>
When WhenOf(const CallSpec& spec, const std::array<int32_t, kMaxCounters>& values,
            Predicate is_shared) {
  const auto frame_of = [&](uint32_t index) { return spec.labels[index].frame; };
  bool is_outermost = std::ranges::count_if(spec.labels, [](const Label& label) {
                        return !label.text;
                      }) == std::ssize(spec.counters);
  When when;
  for (size_t i = spec.counters.size(); i-- > 0;) {
    const Label& label = spec.labels[spec.counters[i]];
    const size_t loops =
        label.frame < spec.site->frames.size() ? spec.site->frames[label.frame]->loops.size() : 0;
    // In `for step, start in enumerate(starts)`, only the first counts the iterations.
    if (loops == 1 && i > 0 && frame_of(spec.counters[i - 1]) == label.frame) continue;
    const size_t in_frame = std::ranges::count(spec.counters, label.frame, frame_of);
    const bool is_step = std::exchange(is_outermost, false) && (loops <= 1 || in_frame <= loops);
    if (values[i] == Call::kTooLarge || !is_shared(label)) continue;
    when.counters.emplace_back(label).number = values[i];
    if (is_step) when.step = values[i];
  }
  return when;
}

}  // namespace

When WhenOf(const Call& call, const Sequence& a, const Sequence& b, uint64_t end) {
  return WhenOf(*call.spec, call.counters,
                [&](const Label& counter) { return AgreeOnCounter(a, b, counter.source, end); });
}

When WhenOf(const Stack& stack) {
  CallSpec spec{.site = stack.site, .labels = stack.labels};
  spec.Complete();
  std::array<int32_t, kMaxCounters> values{};
  for (size_t i = 0; i < spec.counters.size(); ++i) {
    const int64_t value = spec.labels[spec.counters[i]].number;
    values[i] = std::in_range<int32_t>(value) ? static_cast<int32_t>(value) : Call::kTooLarge;
  }
  return WhenOf(spec, values, [](const Label&) { return true; });
}

When WhenOf(const SkippedIteration& iteration, const Sequence& a, const Sequence& b) {
  Call missed = iteration.call;
  const Call* before = a.At(iteration.position - 1);
  // The call is of a later iteration, so only what has not changed since the last one holds.
  for (size_t i = 0; i < missed.spec->counters.size(); ++i) {
    const uint64_t source = missed.spec->labels[missed.spec->counters[i]].source;
    if (i < iteration.counter || before == nullptr ||
        CounterFrom(*before, source) != missed.counters[i]) {
      missed.counters[i] = Call::kTooLarge;
    }
  }
  missed.counters[iteration.counter] = static_cast<int32_t>(iteration.first_missed);
  return WhenOf(missed, a, b, iteration.position);
}

}  // namespace lockstep
