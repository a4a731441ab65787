#pragma once

#include <sys/types.h>

#include <cstdint>

namespace lockstep {

// Tells a signal for us alone from one for our whole process group or job step, which the job has
// got too. The kernel does not say which it was, so an idle `cat` stands beside us to be hit.
class GroupSignalDetector {
 public:
  GroupSignalDetector() { Start(); }
  GroupSignalDetector(const GroupSignalDetector&) = delete;
  ~GroupSignalDetector();

  // Waits a moment, since schedulers signal one process after the other.
  bool AlsoGot(int signal);

 private:
  void Start();

  pid_t pid_ = 0;
  int its_input_ = -1;
  uint64_t unclaimed_ = 0;  // A bit for each signal, from 1.
};

}  // namespace lockstep
