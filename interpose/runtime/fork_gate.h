// Keeps the job from forking while the shim's first thread works. The child would inherit whatever
// lock that thread holds, such as the loader's or a sanitizer's, and would hang on it.
#pragma once

#include <atomic>
#include <cstdint>

#include "interpose/ring/shared_memory.h"
#include "interpose/sites/brief_lock.h"

namespace lockstep {

class ForkGate {
 public:
  // For the shim's thread, or for the one that is about to start it.
  void BeginWork() {
    for (is_working_ = true; forks_ > 0; is_working_ = true) {
      is_working_ = false;
      AwaitBriefly([&] { return forks_ == 0; });
    }
  }
  void EndWork() { is_working_ = false; }

  void BeforeFork() {
    ++forks_;
    const uint64_t until = NowNs() + kLongestHold;
    AwaitBriefly([&] { return !is_working_ || NowNs() >= until; });
  }
  void AfterForkInParent() { --forks_; }
  void AfterForkInChild() {
    forks_ = 0;
    is_working_ = false;
  }

 private:
  // The shim's thread may be waiting for something that the forking thread holds, such as the GIL.
  static constexpr uint64_t kLongestHold = 250 * kMillisecond;

  std::atomic<bool> is_working_ = false;
  std::atomic<uint32_t> forks_ = 0;
};

inline constinit ForkGate fork_gate;

}  // namespace lockstep
