// Signals sent, exit codes and libraries closed. Signal handlers and vfork children call these, so
// they take no lock, and check that the session is this process's own.
#include <dlfcn.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "interpose/runtime/arming.h"
#include "interpose/runtime/export.h"
#include "interpose/sites/library_lifetime.h"
#include "interpose/sites/real_dlsym.h"

namespace lockstep {
namespace {

// Null in other libraries' constructors that run before ours.
constinit decltype(&kill) next_kill = nullptr;
constinit decltype(&killpg) next_killpg = nullptr;
constinit decltype(&raise) next_raise = nullptr;
constinit decltype(&_exit) next_exit = nullptr;

__attribute__((constructor(101))) void FindNextFunctions() {
  next_kill = reinterpret_cast<decltype(next_kill)>(RealDlsym(RTLD_NEXT, "kill"));
  next_killpg = reinterpret_cast<decltype(next_killpg)>(RealDlsym(RTLD_NEXT, "killpg"));
  next_raise = reinterpret_cast<decltype(next_raise)>(RealDlsym(RTLD_NEXT, "raise"));
  next_exit = reinterpret_cast<decltype(next_exit)>(RealDlsym(RTLD_NEXT, "_exit"));
}

Session* OwnSession() {
  Session* session = CurrentSession();
  return session != nullptr && session->shared().pid == getpid() ? session : nullptr;
}

// Before the signal is sent, since it may end this process too.
void NoteSignal(pid_t target, int signal) {
  Session* session = signal > 0 && signal < NSIG && target != -1 ? OwnSession() : nullptr;
  if (session == nullptr) return;
  const auto pid = static_cast<uint32_t>(target == 0 ? getpgrp() : std::labs(target));
  session->events().Write(SignalSent{NowNs(), pid, static_cast<uint32_t>(signal)});
  session->shared().WakeSender();
}

}  // namespace

LOCKSTEP_EXPORT int kill(pid_t pid, int signal) noexcept {
  NoteSignal(pid, signal);
  return next_kill != nullptr ? next_kill(pid, signal)
                              : static_cast<int>(syscall(SYS_kill, pid, signal));
}

LOCKSTEP_EXPORT int killpg(pid_t group, int signal) noexcept {
  if (group >= 0) NoteSignal(-group, signal);
  return next_killpg != nullptr ? next_killpg(group, signal)
                                : static_cast<int>(syscall(SYS_kill, -group, signal));
}

LOCKSTEP_EXPORT int raise(int signal) noexcept {
  NoteSignal(getpid(), signal);
  return next_raise != nullptr
             ? next_raise(signal)
             : static_cast<int>(syscall(SYS_tgkill, getpid(), syscall(SYS_gettid), signal));
}

LOCKSTEP_EXPORT int dlclose(void* library) noexcept {
  static constinit std::atomic<int (*)(void*)> next = nullptr;
  if (next == nullptr) next = reinterpret_cast<int (*)(void*)>(RealDlsym(RTLD_NEXT, "dlclose"));
  ++library_closings;
  const int result = next.load()(library);
  ++library_closings;
  return result;
}

// Before Linux 6.15, the code of a process that its parent has reaped is known only from here.
LOCKSTEP_EXPORT void _exit(int status) {
  if (Session* session = OwnSession()) {
    session->shared().exit_status = SharedMemory::kExited | (status & 0xff);
  }
  if (next_exit != nullptr) next_exit(status);
  for (;;) syscall(SYS_exit_group, status);
}

}  // namespace lockstep
