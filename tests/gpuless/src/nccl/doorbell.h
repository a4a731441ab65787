// Lets ranks sleep until another has changed their shared memory, so that a hang costs no CPU.
#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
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

 private:
  std::atomic<uint32_t> rings_;
};

}  // namespace gpuless
