// Why the kernel may refuse to let one process read another, and what mends that.
#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

namespace lockstep::attach {

struct Restrictions {
  static Restrictions Here();

  int yama_scope = 0;
  bool may_trace_all = false;      // CAP_SYS_PTRACE.
  bool is_call_forbidden = false;  // By seccomp, even for a process's own memory.
  bool in_container = false;
  bool in_kubernetes = false;
};

struct Obstacle {
  std::string cause;
  std::string fix;
};

// What keeps a user from reading their own processes, if anything does.
std::optional<Obstacle> FindObstacle(const Restrictions& restrictions);
// For a process that could not be read.
Obstacle ExplainRefusal(const Restrictions& restrictions, bool is_own_process);

}  // namespace lockstep::attach
