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

// What it takes to read a call of some kind, and to count it.
struct CallLayout {
  uint8_t counters : 7 = 0;
  bool counts_are_folded : 1 = false;
  std::optional<uint8_t> step_counter;
  std::optional<uint8_t> used;  // Its sequence's index among those that the process uses.
  bool operator==(const CallLayout&) const = default;
};

// The calls from one change of the step counter to the next, with that counter at 0.
struct KnownStep {
  struct Call {
    uint32_t kind = 0;
    CallLayout layout;  // Each process has its own table of kinds, which is seldom in the cache.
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
  // True if the call is the next of a step that repeats the whole one before.
  bool See(KnownStep::Call call, KnownSteps& known) {
    has_begun_step_ = false;
    if (const std::optional<uint8_t> step_counter = call.layout.step_counter) {
      const int32_t value = std::exchange(call.counters[*step_counter], 0);
      if (value != value_) BeginStep(value, known);
    }
    is_repeating_ = is_repeating_ && next_ < step_->calls.size() && step_->calls[next_++] == call;
    if (!is_repeating_) repeats_ = 0;
    if (repeats_ == 0) Learn(call);
    return repeats_ > 0;
  }
  // What is still to come of a step that is being repeated. `Pass` takes the place of `See` for it.
  std::span<const KnownStep::Call> rest() const { return std::span(step_->calls).subspan(next_); }
  void Pass(size_t calls) { next_ += calls; }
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
