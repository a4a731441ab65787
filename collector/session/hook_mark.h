#pragma once

#include <sys/types.h>

#include <string>

namespace lockstep {

// The entry in the environment of a collector's --exec hooks, for which an abort spares them. It
// has the collector's pid, since a hook may start another `lockstep run`, whose job is no hook.
inline std::string HookMark(pid_t collector) {
  return "LOCKSTEP_HOOK_OF=" + std::to_string(collector);
}

}  // namespace lockstep
