#pragma once

#include <cstdint>
#include <string>

#include "interpose/runtime/session.h"

namespace lockstep {

// Samples the process's stacks when asked, and ever more rarely while it makes no call.
class StackWatch {
 public:
  explicit StackWatch(Session& session);
  void Tick();

 private:
  void Sample(bool even_if_unchanged);

  Session& session_;
  uint64_t calls_ = 0;
  uint64_t quiet_since_ns_;
  uint64_t sample_after_ns_;
  std::string last_outline_;
};

}  // namespace lockstep
