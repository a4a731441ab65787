// Lets ranks sleep until another has changed their shared memory, so that a hang costs no CPU.
#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <climits>
#include <cstdint>

namespace gpuless {

// std::atomic::wait does not work between processes.
class Doorbell {
 public:
  void ring() {
    ++rings_;
    syscall(SYS_futex, &rings_, FUTEX_WAKE, INT_MAX, nullptr, nullptr, 0);
  }

  // Whoever makes `done` true must ring afterwards.
  template <class Predicate>
  void wait(Predicate done) {
    for (uint32_t seen = rings_; !done(); seen = rings_) {
      syscall(SYS_futex, &rings_, FUTEX_WAIT, seen, nullptr, nullptr, 0);
    }
  }

  // Gives up after `limit`, and then returns false.
  template <class Predicate>
  bool wait_for(std::chrono::nanoseconds limit, Predicate done) {
    const auto deadline = std::chrono::steady_clock::now() + limit;
    for (uint32_t seen = rings_; !done(); seen = rings_) {
      const long left = (deadline - std::chrono::steady_clock::now()).count();
      if (left <= 0) return false;
      const timespec timeout{left / std::nano::den, left % std::nano::den};
      syscall(SYS_futex, &rings_, FUTEX_WAIT, seen, &timeout, nullptr, 0);
    }
    return true;
  }

 private:
  std::atomic<uint32_t> rings_;
};

}  // namespace gpuless
