#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>

namespace lockstep {

// Tells a signal for us alone from one for our whole process group or job step, which the job has
// got too. The kernel does not say which it was, so an idle `cat` stands beside us to be hit.
class GroupSignalDetector {
 public:
  GroupSignalDetector() { Start(); }
  GroupSignalDetector(const GroupSignalDetector&) = delete;
  ~GroupSignalDetector();

  // Waits for it at most `until` then, since schedulers signal one process after the other.
  bool AlsoGot(int signal, std::chrono::steady_clock::time_point until);
  pid_t pid() const { return pid_; }

 private:
  void Start();

  pid_t pid_ = 0;
  int its_input_ = -1;
  uint64_t unclaimed_ = 0;  // A bit for each signal, from 1.
};

}  // namespace lockstep
