#pragma once

#include <sys/resource.h>

namespace lockstep {

// Each connection takes a descriptor, and the usual soft limit is 1024. A job must be started
// first, or it would inherit the change.
inline void AllowAllDescriptors() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace lockstep
