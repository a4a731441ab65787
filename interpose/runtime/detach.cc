// Two clones that share the job's memory, as vfork does, so that no page table is copied and no
// fork handler runs. The first has no exit signal, which hides it from SIGCHLD and waitpid(-1); it
// exits at once and orphans the second. Both use raw system calls only, and no sanitizer.
#include "interpose/runtime/detach.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>

#include "interpose/ring/shared_memory.h"

// The C library's own name for clone, which sanitizers and other preloads do not wrap.
extern "C" int __clone(int (*run)(void*), void* stack, int flags, void* argument, ...);

namespace lockstep {
namespace {

constexpr size_t kStackBytes = size_t{64} << 10;
// The same on every architecture, and missing from older headers.
constexpr long kPidfdOpen = 434;
constexpr long kCloseRange = 436;

struct Launch {
  char* const* arguments;
  char* const* environment;
  int memory_fd;
  long job_pid;
  char* stacks;
  int error;
};

void Place(long fd, int target) {
  if (fd == target) {
    syscall(SYS_fcntl, fd, F_SETFD, 0);
  } else if (fd >= 0) {
    syscall(SYS_dup3, fd, target, 0);
    syscall(SYS_close, fd);
  }
}

int RunProgram(void* argument) {
  Launch& launch = *static_cast<Launch*>(argument);
  syscall(SYS_setsid);
  Place(launch.memory_fd, kSharedMemoryFd);
  // Where the kernel lacks this call, the sender closes the rest itself.
  if (syscall(kCloseRange, kRankPidFd, ~0U, 0) != 0) syscall(SYS_close, kRankPidFd);
  syscall(SYS_close, STDIN_FILENO);
  syscall(SYS_close, STDOUT_FILENO);
  for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; ++fd) {
    if (syscall(SYS_fcntl, fd, F_GETFD) == 0) continue;
    Place(syscall(SYS_openat, AT_FDCWD, "/dev/null", O_RDWR), fd);
  }
  // Opened while the job waits for us, so it cannot name a later process with the same pid.
  Place(syscall(kPidfdOpen, launch.job_pid, 0), kRankPidFd);
  syscall(SYS_execve, launch.arguments[0], launch.arguments, launch.environment);
  launch.error = errno;
  return 1;
}

int RunParent(void* argument) {
  Launch& launch = *static_cast<Launch*>(argument);
  const int child =
      __clone(RunProgram, launch.stacks + kStackBytes, CLONE_VM | CLONE_VFORK | SIGCHLD, &launch);
  if (child < 0) {
    launch.error = errno;
  } else if (launch.error != 0) {
    syscall(SYS_wait4, child, nullptr, 0, nullptr);
  }
  return 0;
}

}  // namespace

int RunDetached(char* const* arguments, char* const* environment, int memory_fd) {
  void* stacks = mmap(nullptr, 2 * kStackBytes, PROT_READ | PROT_WRITE,
                      MAP_PRIVATE | MAP_ANONYMOUS | MAP_STACK, -1, 0);
  if (stacks == MAP_FAILED) return errno;
  Launch launch{arguments, environment, memory_fd, getpid(), static_cast<char*>(stacks), 0};
  const int parent =
      __clone(RunParent, launch.stacks + 2 * kStackBytes, CLONE_VM | CLONE_VFORK, &launch);
  if (parent < 0) {
    launch.error = errno;
  } else {
    syscall(SYS_wait4, parent, nullptr, __WCLONE, nullptr);
  }
  munmap(stacks, 2 * kStackBytes);
  return launch.error;
}

}  // namespace lockstep
