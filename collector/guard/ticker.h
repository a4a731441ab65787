#pragma once

#include <algorithm>
#include <chrono>

#include "collector/guard/referee.h"

namespace lockstep {

// Ticks once when one is due, however many were missed.
class GuardTicker {
 public:
  int64_t MillisecondsLeft() const {
    return std::max<int64_t>(std::chrono::ceil<std::chrono::milliseconds>(due_ - Now()).count(), 0);
  }

  bool HasTicked() {
    if (Now() < due_) return false;
    due_ = Now() + std::chrono::milliseconds(kGuardTickMs);
    return true;
  }

 private:
  static std::chrono::steady_clock::time_point Now() { return std::chrono::steady_clock::now(); }

  std::chrono::steady_clock::time_point due_;
};

}  // namespace lockstep
