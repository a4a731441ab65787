#pragma once

#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdint>
#include <ctime>

namespace lockstep {

// Waits for a holder that nobody will report on. It sleeps if that has lost its core.
template <typename IsOver>
[[gnu::cold, gnu::noinline]] void AwaitBriefly(IsOver is_over) {
  constexpr int kSpins = 2000;
  const int saved_errno = errno;
  for (int spins = 0; !is_over();) {
    const timespec pause{0, 1000};
    // Unlike nanosleep(), this is no point of cancellation.
    if (spins == kSpins) syscall(SYS_nanosleep, &pause, nullptr);
    spins += spins < kSpins ? 1 : 0;
  }
  errno = saved_errno;
}

// For a few reads and writes on a call's path. Beside a mutex it saves an atomic operation and two
// calls into libc.
class BriefLock {
 public:
  void lock() {
    if (held_.exchange(true, std::memory_order_acquire)) [[unlikely]] {
      AwaitBriefly([this] { return !held_ && !held_.exchange(true); });
    }
  }
  void unlock() { held_.store(false, std::memory_order_release); }

 private:
  std::atomic<bool> held_ = false;
};

}  // namespace lockstep
