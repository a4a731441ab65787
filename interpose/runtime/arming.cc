#include "interpose/runtime/arming.h"

#include <link.h>
#include <pthread.h>
#include <sched.h>
#include <sys/mman.h>

#include <atomic>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <string>
#include <utility>

#include "interpose/runtime/background.h"
#include "interpose/runtime/fork_gate.h"
#include "interpose/runtime/identity.h"
#include "interpose/runtime/sender_launch.h"
#include "interpose/runtime/system.h"
#include "proto/switches.h"

namespace lockstep {
namespace {

enum class State { kUnarmed, kForked, kArming, kArmed, kOff };

constinit std::atomic<State> state = State::kUnarmed;
constinit std::atomic<Session*> newest = nullptr;  // Also once switched off.
constinit std::atomic<bool> is_rank = false;
constinit std::atomic<std::string*> unsaid = nullptr;

bool IsEnabled() {
  return !IsOn(kDisableSwitch) &&
         !(Environment("LOCKSTEP_COLLECTOR").empty() && Environment("LOCKSTEP_TRACE_DIR").empty());
}

void SayUnsaid() {
  if (const std::string* line = unsaid.exchange(nullptr)) {
    WriteToStderr(*line);
    delete line;
  }
}

void DropInChild() {
  // Hooks that were under way on the forking thread still write, so they get private pages.
  if (Session* inherited = newest.load()) {
    (void)mmap(&inherited->shared(), sizeof(SharedMemory), PROT_READ | PROT_WRITE,
               MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  }
  fork_gate.AfterForkInChild();
  current_session = nullptr;
  is_rank = false;
  unsaid = nullptr;
  state = State::kForked;
  ResetSitesAfterFork();
}

void NoteExit(int status, void*) {
  Session* session = CurrentSession();
  if (session == nullptr) return;
  session->shared().exit_status = SharedMemory::kExited | (status & 0xff);
  CheckSender(*session);
}

void Start() {
  static constinit bool registered = false;  // Forked children inherit both handlers.
  if (!std::exchange(registered, true)) {
    pthread_atfork([] { fork_gate.BeforeFork(); }, [] { fork_gate.AfterForkInParent(); },
                   DropInChild);
    on_exit(NoteExit, nullptr);
  }
  std::string failure;
  SharedMemory* shared = LaunchSender(failure);
  if (shared == nullptr) return SwitchOff(failure);

  auto* session = new Session(*shared);
  newest = session;
  StartSites(session);
  current_session = session;
  IntroduceProcess(*session);
  if (const int error = StartBackgroundThread(*session)) {
    return SwitchOff(std::string("cannot start a thread: ") + std::strerror(error));
  }
  State arming = State::kArming;
  state.compare_exchange_strong(arming, State::kArmed);
}

Session* ArmFrom(State from) {
  if (state.load() == from && state.compare_exchange_strong(from, State::kArming)) {
    const int saved_errno = errno;
    if (IsEnabled()) {
      Start();
    } else {
      state = State::kOff;
    }
    errno = saved_errno;
  }
  return CurrentSession();
}

bool IsCollectiveLibrary(std::string_view path) {
  const std::string_view name = path.substr(path.rfind('/') + 1);
  return name.starts_with("libnccl.so") || name.starts_with("libtorch_cpu.so");
}

__attribute__((constructor)) void ArmIfLinked() {
  const int found = dl_iterate_phdr(
      [](dl_phdr_info* info, size_t, void*) -> int { return IsCollectiveLibrary(info->dlpi_name); },
      nullptr);
  if (found != 0) Arm();
}

}  // namespace

Session* ArmAtFirstUse() { return ArmFrom(State::kUnarmed); }

Session* ArmEvenIfForked() {
  ArmFrom(State::kUnarmed);
  ArmFrom(State::kForked);
  // A group that went unrecorded here would look absent to its other members.
  while (state.load() == State::kArming) sched_yield();
  return CurrentSession();
}

Session* ArmRank() {
  is_rank = true;
  SayUnsaid();
  return ArmEvenIfForked();
}

void SwitchOff(std::string_view reason) {
  if (state.exchange(State::kOff) == State::kOff) return;
  if (Session* session = current_session.exchange(nullptr)) session->shared().switched_off = true;
  Warn("process " + std::to_string(getpid()) + " goes unrecorded: " + std::string(reason));
}

void Warn(std::string_view text) {
  auto* line = new std::string("lockstep: " + std::string(text) + "\n");
  if (is_rank) {
    WriteToStderr(*line);
    delete line;
  } else {
    delete unsaid.exchange(line);
  }
}

}  // namespace lockstep
