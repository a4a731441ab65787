#include "interpose/runtime/background.h"

#include <pthread.h>

#include "interpose/runtime/arming.h"
#include "interpose/runtime/local.h"
#include "interpose/runtime/stack_watch.h"
#include "interpose/runtime/system.h"

namespace lockstep {
namespace {

constexpr uint64_t kPollInterval = 25 * kMillisecond;
constexpr uint64_t kIdleInterval = 500 * kMillisecond;
constexpr uint64_t kPollsBeforePause = 40;
constexpr uint64_t kSenderStartLimit = 60 * kSecond;

struct Polling {
  std::atomic<bool (*)(Session&)> poll = nullptr;
  std::atomic<bool> running = false;
  std::atomic<bool> wanted = false;
};

class Poller {
 public:
  explicit Poller(Session& session) : session_(session), polling_(ProcessLocal<Polling>(session)) {}

  // Returns how long to sleep.
  uint64_t Tick() {
    if (!polling_.running) return kIdleInterval;
    const bool wanted = polling_.wanted.exchange(false);
    const bool outstanding = polling_.poll.load()(session_);
    quiet_polls_ = wanted || outstanding ? 0 : quiet_polls_ + 1;
    if (quiet_polls_ < kPollsBeforePause) return kPollInterval;

    session_.shared().gpu_polled_ns = 0;
    polling_.running = false;
    if (polling_.wanted) polling_.running = true;  // Its caller may have seen us still running.
    return 0;
  }

 private:
  Session& session_;
  Polling& polling_;
  uint64_t quiet_polls_ = 0;
};

void* Run(void* argument) {
  Session& session = *static_cast<Session*>(argument);
  SharedMemory& shared = session.shared();
  pthread_setname_np(pthread_self(), "lockstep");
  shared.rank_lifeline.Hold();
  Poller poller(session);
  StackWatch stacks(session);
  while (CurrentSession() == &session && !shared.job_threads_gone) {
    const uint32_t rings = shared.bell.rings();
    const uint64_t sleep_ns = poller.Tick();
    stacks.Tick();
    session.RecoverDefinitions();
    CheckSender(session);
    shared.bell.Wait(rings, sleep_ns);
  }
  return nullptr;
}

}  // namespace

int StartBackgroundThread(Session& session) {
  const SignalsBlocked blocked;
  pthread_t thread;
  const int error = pthread_create(&thread, nullptr, Run, &session);
  if (error == 0) pthread_detach(thread);
  return error;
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

void KeepPolling(Session& session, bool (*poll)(Session&)) {
  Polling& polling = ProcessLocal<Polling>(session);
  if (!polling.wanted) polling.wanted = true;
  if (polling.running) return;
  polling.poll = poll;
  session.shared().gpu_polled_ns = NowNs();
  polling.running = true;
  session.shared().bell.Ring();
}

}  // namespace lockstep
