// What the kernel says that a thread of this process is doing.
#pragma once

#include <sys/types.h>

#include <string>

#include "interpose/sites/stack_slice.h"

namespace lockstep {

struct ThreadActivity {
  std::string name;  // "running", a system call's name, or empty if unknown.
  StackSlice slice;  // Only if it stayed in one system call while the copy was made.
};

ThreadActivity ReadThreadActivity(pid_t thread);

}  // namespace lockstep
