#pragma once

#include <array>
#include <cstdint>

namespace lockstep {

// When to say again what later batches depend on: at once, so that one lost block costs nothing
// more, and twice later, for damage that spans many.
class Repetition {
 public:
  static constexpr std::array<uint64_t, 3> kIntervals{1, 8, 64};

  Repetition() = default;
  explicit Repetition(uint64_t first_said_in) : due_(first_said_in + kIntervals[0]) {}

  bool IsDue(uint64_t now) const { return now >= due_; }
  bool IsOver() const { return due_ == kNever; }
  // As IsDue, and counts it as done.
  bool Take(uint64_t now) {
    if (!IsDue(now)) return false;
    due_ = ++done_ < kIntervals.size() ? now + kIntervals[done_] : kNever;
    return true;
  }

 private:
  static constexpr uint64_t kNever = UINT64_MAX;

  uint64_t due_ = kNever;
  uint32_t done_ = 0;
};

}  // namespace lockstep
