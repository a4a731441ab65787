#pragma once

#include <algorithm>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <unordered_map>
#include <utility>
#include <vector>

#include "collector/model/call.h"

namespace lockstep {

// The calls from one change of the step counter to the next, with that counter at 0.
struct KnownStep {
  struct Call {
    uint32_t kind = 0;
    Counters counters{};
    bool operator==(const Call&) const = default;
  };

  int32_t first_value = 0;  // Of the counter, when it was recorded.
  std::vector<Call> calls;
  bool is_complete = false;
};

// By hash. Thousands of ranks make the same step, so one copy of it stays in the cache.
using KnownSteps = std::unordered_map<uint64_t, std::weak_ptr<KnownStep>>;

// Notices that a process repeats a step, call for call.
class StepTracker {
 public:
  // True if the call is the next of a step that repeats the one before.
  bool See(KnownStep::Call call, std::optional<uint8_t> step_counter, KnownSteps& known) {
    has_begun_step_ = false;
    if (step_counter) {
      const int32_t value = std::exchange(call.counters[*step_counter], 0);
      if (value != value_) BeginStep(value, known);
    }
    is_repeating_ = is_repeating_ && next_ < step_->calls.size() && step_->calls[next_++] == call;
    if (!is_repeating_) repeats_ = 0;
    if (repeats_ == 0) Learn(call);
    return is_repeating_;
  }
  // A quicker See, for a call in the middle of a step that is being repeated. It changes nothing
  // unless it is true.
  bool GoesOn(uint32_t kind, std::span<const int64_t> integers,
              std::optional<uint8_t> step_counter) {
    if (next_ == step_->calls.size()) return false;
    const KnownStep::Call& expected = step_->calls[next_];
    bool is_expected = expected.kind == kind;
    for (size_t i = 0; i < std::min(integers.size(), kMaxCounters); ++i)
      is_expected &= integers[i] == (step_counter == i ? value_ : expected.counters[i]);
    next_ += is_expected;
    return is_expected;
  }
  void Break() {
    is_repeating_ = false;
    repeats_ = 0;
  }

  bool has_begun_step() const { return has_begun_step_; }  // With the last call.
  uint64_t repeats() const { return repeats_; }            // Whole steps in a row.
  int64_t value() const { return value_; }
  int64_t stride() const { return stride_; }
  const std::shared_ptr<KnownStep>& step() const { return step_; }

 private:
  void BeginStep(int32_t value, KnownSteps& known);
  void Learn(const KnownStep::Call& call);

  std::shared_ptr<KnownStep> step_;
  std::shared_ptr<KnownStep> recording_;
  uint32_t next_ = 0;
  bool is_repeating_ = false;
  bool has_begun_step_ = false;
  int32_t value_ = 0;
  int64_t stride_ = 0;
  uint64_t repeats_ = 0;
  uint64_t hash_ = 0;
  uint64_t previous_hash_ = 0;
};

}  // namespace lockstep
