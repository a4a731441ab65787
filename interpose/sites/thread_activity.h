// What the kernel says that a thread is doing.
#pragma once

#include <sys/types.h>

#include <string>

#include "interpose/sites/memory.h"
#include "interpose/sites/stack_slice.h"

namespace lockstep {

struct ThreadActivity {
  std::string name;  // "running", a system call's name, or empty if unknown.
  StackSlice slice;  // Only if it stayed in one system call while the copy was made.
};

ThreadActivity ReadThreadActivity(pid_t thread);
// `process` is its folder in /proc, and `memory` its own.
ThreadActivity ReadThreadActivity(const std::string& process, const GuardedMemory& memory,
                                  pid_t thread);

}  // namespace lockstep
