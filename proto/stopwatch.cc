#include "proto/stopwatch.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "proto/format.h"

namespace lockstep {

bool Stopwatch::Follows(uint32_t thread) {
  if (has_begun_ && thread != thread_ && ++calls_by_others_ < kCallsToChangeThread) return false;
  thread_ = thread;
  calls_by_others_ = 0;
  return true;
}

void Stopwatch::EndWait(uint64_t entered_us, bool awaits_stream) {
  if (!std::exchange(has_begun_, true)) entered_us_ = entered_us;
  if (awaits_stream) PlaceSamples(true);
  free_us_ = std::max(entered_us_, awaits_stream ? entered_us : finished_us_);
  reading_.spent.wait_us += free_us_ - entered_us_;
}

void Stopwatch::EndGap(uint64_t entered_us, const Definition& kind) {
  const uint64_t gap_us = entered_us - std::min(entered_us, free_us_);
  SpentTime& spent = reading_.spent;
  spent.own_us += gap_us;
  if (gap_us > spent.longest_gap_us) {
    spent.longest_gap_us = gap_us;
    reading_.after_longest_gap = kind;
  }
  spent.on_stream |= kind->record.call_kind().stream() != 0;
  PlaceSamples(false);
  entered_us_ = entered_us;
}

void Stopwatch::Finish(uint64_t time_us) {
  finished_us_ = std::max(finished_us_, time_us);
  PlaceSamples(true);
}

void Stopwatch::See(uint32_t thread, Sample sample) {
  if (has_begun_ && thread == thread_ && unplaced_.size() < kMaxUnplacedSamples)
    unplaced_.push_back(std::move(sample));
}

void Stopwatch::Add(Sample sample) {
  const auto place = [](const Sample& each) {
    return std::tuple(each.sum.activity, each.sum.beside_calls, each.site.get());
  };
  const auto same = std::ranges::find(reading_.samples, place(sample), place);
  if (same == reading_.samples.end()) return reading_.samples.push_back(std::move(sample));
  same->sum.time_ms += sample.sum.time_ms;
}

void Stopwatch::PlaceSamples(bool beside_calls) {
  for (Sample& sample : unplaced_) {
    sample.sum.beside_calls = beside_calls;
    Add(std::move(sample));
  }
  unplaced_.clear();
}

// A single sample can fall anywhere, and each place would cost the collector a definition.
Stopwatch::Reading Stopwatch::Take() {
  for (Sample& sample : std::exchange(reading_.samples, {})) {
    if (2 * sample.sum.time_ms <= 3 * sample.sum.interval_ms) sample.site = nullptr;
    Add(std::move(sample));
  }
  return std::exchange(reading_, {});
}

}  // namespace lockstep
