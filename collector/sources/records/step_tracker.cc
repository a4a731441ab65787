#include "collector/sources/records/step_tracker.h"

#include <utility>

namespace lockstep {
namespace {

constexpr size_t kLongestKnownStep = 1 << 16;
constexpr size_t kMostKnownSteps = 4096;
constexpr int64_t kStepsToRecord = 3;

}  // namespace

void StepTracker::BeginStep(int32_t value, KnownSteps& known) {
  has_begun_step_ = true;
  const int64_t stride = int64_t{value} - std::exchange(value_, value);
  const bool is_even = std::exchange(stride_, stride) == stride && stride > 0;
  repeats_ = is_repeating_ && next_ == step_->calls.size() && is_even ? repeats_ + 1 : 0;
  const uint64_t hash = std::exchange(hash_, 0);
  const bool is_as_before = std::exchange(previous_hash_, hash) == hash;
  if (const std::shared_ptr<KnownStep> recorded = std::exchange(recording_, nullptr)) {
    recorded->is_complete = is_as_before;
    if (is_as_before) step_ = recorded;
  } else if (repeats_ == 0 && is_as_before) {
    if (known.size() >= kMostKnownSteps)
      std::erase_if(known, [](const auto& entry) { return entry.second.expired(); });
    const std::shared_ptr<KnownStep> step = known[hash].lock();
    if (step && step->is_complete) step_ = step;
    // One rank records it for all, unless that rank has not got to its end in several steps.
    if (step && !step->is_complete && step->first_value + kStepsToRecord * stride < value)
      known.erase(hash);
    if (known[hash].expired())
      known[hash] = recording_ = std::make_shared<KnownStep>(KnownStep{value});
  }
  next_ = 0;
  is_repeating_ = step_ && !recording_ && is_even && value != Call::kTooLarge;
}

void StepTracker::Learn(const KnownStep::Call& call) {
  const CallLayout& layout = call.layout;
  hash_ = Mix(hash_, uint64_t{call.kind} << 32 | uint64_t{layout.counters} << 24 |
                         uint64_t{layout.step_counter.value_or(UINT8_MAX)} << 16 |
                         uint64_t{layout.used.value_or(UINT8_MAX)} << 8 |
                         uint64_t{layout.counts_are_folded});
  for (const int32_t counter : call.counters) hash_ = hash_ * 31 + counter;
  if (recording_ && recording_->calls.size() == kLongestKnownStep) recording_.reset();
  if (recording_) recording_->calls.push_back(call);
}

}  // namespace lockstep
