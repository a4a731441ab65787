#pragma once

#include <sys/syscall.h>
#include <unistd.h>

namespace lockstep {

// glibc has gettid only from 2.30.
inline pid_t KernelThreadId() { return static_cast<pid_t>(syscall(SYS_gettid)); }

}  // namespace lockstep
