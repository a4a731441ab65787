#include "interpose/sites/thread_activity.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cinttypes>
#include <cstdio>

namespace lockstep {
namespace {

// The calls that a thread is likely to be found waiting in.
std::string SystemCallName(long number) {
#define LOCKSTEP_NAME(call) \
  case SYS_##call:          \
    return #call
  switch (number) {
    LOCKSTEP_NAME(accept);
    LOCKSTEP_NAME(accept4);
    LOCKSTEP_NAME(clock_nanosleep);
    LOCKSTEP_NAME(close);
    LOCKSTEP_NAME(connect);
    LOCKSTEP_NAME(epoll_pwait);
    LOCKSTEP_NAME(fcntl);
    LOCKSTEP_NAME(fdatasync);
    LOCKSTEP_NAME(flock);
    LOCKSTEP_NAME(fsync);
    LOCKSTEP_NAME(futex);
    LOCKSTEP_NAME(getdents64);
    LOCKSTEP_NAME(ioctl);
    LOCKSTEP_NAME(nanosleep);
    LOCKSTEP_NAME(newfstatat);
    LOCKSTEP_NAME(openat);
    LOCKSTEP_NAME(ppoll);
    LOCKSTEP_NAME(pread64);
    LOCKSTEP_NAME(pselect6);
    LOCKSTEP_NAME(pwrite64);
    LOCKSTEP_NAME(read);
    LOCKSTEP_NAME(readv);
    LOCKSTEP_NAME(recvfrom);
    LOCKSTEP_NAME(recvmsg);
    LOCKSTEP_NAME(restart_syscall);
    LOCKSTEP_NAME(rt_sigsuspend);
    LOCKSTEP_NAME(rt_sigtimedwait);
    LOCKSTEP_NAME(sched_yield);
    LOCKSTEP_NAME(sendmsg);
    LOCKSTEP_NAME(sendto);
    LOCKSTEP_NAME(statx);
    LOCKSTEP_NAME(wait4);
    LOCKSTEP_NAME(waitid);
    LOCKSTEP_NAME(write);
    LOCKSTEP_NAME(writev);
#ifdef __x86_64__
    LOCKSTEP_NAME(epoll_wait);
    LOCKSTEP_NAME(pause);
    LOCKSTEP_NAME(poll);
    LOCKSTEP_NAME(select);
#endif
    default:
      return "system call " + std::to_string(number);
  }
#undef LOCKSTEP_NAME
}

// "running", or a call's number, six arguments, sp and pc. A thread that is blocked outside any
// call, as in a page fault, has the number -1 and no arguments.
std::string ReadSystemCallFile(const std::string& process, pid_t thread) {
  const std::string path = process + "/task/" + std::to_string(thread) + "/syscall";
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return {};
  char text[256];
  const ssize_t size = read(file, text, sizeof text);
  close(file);
  return size > 0 ? std::string(text, size) : std::string();
}

}  // namespace

ThreadActivity ReadThreadActivity(pid_t thread) {
  return ReadThreadActivity("/proc/self", OwnMemory(), thread);
}

ThreadActivity ReadThreadActivity(const std::string& process, const GuardedMemory& memory,
                                  pid_t thread) {
  const std::string state = ReadSystemCallFile(process, thread);
  if (state.starts_with("running")) return {"running"};
  long number = 0;
  StackSlice slice;
  if (std::sscanf(state.c_str(), "%ld %*s %*s %*s %*s %*s %*s %" SCNx64 " %" SCNx64, &number,
                  &slice.sp, &slice.pc) != 3) {
    return {};
  }
  slice.bytes.resize(kMaxSliceBytes);
  slice.bytes.resize(memory.Copy(slice.sp, slice.bytes.data(), kMaxSliceBytes));
  if (slice.bytes.empty() || ReadSystemCallFile(process, thread) != state) slice = {};
  return {SystemCallName(number), std::move(slice)};
}

}  // namespace lockstep
