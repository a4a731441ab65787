#include "interpose/runtime/background.h"

#include <pthread.h>

#include <algorithm>

#include "interpose/runtime/arming.h"
#include "interpose/runtime/fork_gate.h"
#include "interpose/runtime/poller.h"
#include "interpose/runtime/stack_watch.h"
#include "interpose/runtime/system.h"
#include "interpose/runtime/work_sampler.h"

namespace lockstep {
namespace {

constexpr uint64_t kIdleInterval = 500 * kMillisecond;
constexpr uint64_t kSenderStartLimit = 60 * kSecond;

void* Run(void* argument) {
  Session& session = *static_cast<Session*>(argument);
  SharedMemory& shared = session.shared();
  pthread_setname_np(pthread_self(), "lockstep");
  shared.rank_lifeline.Hold();
  StackWatch stacks(session);
  WorkSampler work(session);
  while (CurrentSession() == &session && !shared.job_threads_gone) {
    const uint32_t rings = shared.bell.rings();
    stacks.Tick();
    session.RecoverDefinitions();
    CheckSender(session);
    const uint64_t pause = std::min(work.Tick(), kIdleInterval);
    fork_gate.EndWork();
    shared.bell.Wait(rings, pause);
    fork_gate.BeginWork();
  }
  WakePoller(session);
  fork_gate.EndWork();
  return nullptr;
}

}  // namespace

int StartBackgroundThread(Session& session) {
  fork_gate.BeginWork();
  const int error = StartOwnThread(session, Run);
  if (error != 0) fork_gate.EndWork();
  return error;
}

int StartOwnThread(Session& session, void* (*run)(void*)) {
  const SignalsBlocked blocked;
  pthread_t thread;
  const int error = pthread_create(&thread, nullptr, run, &session);
  if (error != 0) return error;
  pthread_detach(thread);
  ++session.shared().own_threads;
  return 0;
}

void CheckSender(Session& session) {
  SharedMemory& shared = session.shared();
  if (shared.sender_lifeline.Broken()) {
    SwitchOff("its sender has died");
  } else if (!shared.sender_lifeline.was_held() &&
             NowNs() > shared.started_ns + kSenderStartLimit) {
    SwitchOff("its sender did not start");
  }
}

}  // namespace lockstep
