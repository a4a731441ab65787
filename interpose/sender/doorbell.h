#pragma once

#include "interpose/ring/shared_memory.h"

namespace lockstep {

// Makes a bell something that poll() can wait for, so that the rank needs no descriptor to ring it.
// Its thread and its descriptor last as long as the process.
class Doorbell {
 public:
  explicit Doorbell(Bell& bell);

  // Readable from a ring until Answer. -1 if the system had no descriptor or thread to spare.
  int fd() const { return fd_; }
  void Answer() const;

 private:
  int fd_;
};

}  // namespace lockstep
