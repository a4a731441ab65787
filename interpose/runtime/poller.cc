#include "interpose/runtime/poller.h"

#include <atomic>
#include <cstring>
#include <string>

#include "interpose/runtime/arming.h"
#include "interpose/runtime/background.h"
#include "interpose/runtime/local.h"

namespace lockstep {
namespace {

constexpr uint64_t kPollInterval = 25 * kMillisecond;
constexpr uint64_t kPausedInterval = 3600 * kSecond;
constexpr uint64_t kPollsBeforePause = 40;
constexpr uint64_t kLongestHealthyPoll = 250 * kMillisecond;
constexpr uint64_t kLongestWaitForTurn = kSecond;

struct Polling {
  std::atomic<bool (*)(Session&)> poll = nullptr;
  std::atomic<bool> running = false;
  std::atomic<bool> wanted = false;
  std::atomic<uint64_t> began_ns = 0;  // Of the poll under way, or 0.
  std::atomic<uint64_t> last_whole_began_ns = 0;
  Bell bell{};
};

void* PollUntilEnd(void* argument) {
  Session& session = *static_cast<Session*>(argument);
  Polling& polling = ProcessLocal<Polling>(session);
  pthread_setname_np(pthread_self(), "lockstep-gpu");
  for (uint64_t quiet_polls = 0;;) {
    const uint32_t rings = polling.bell.rings();
    if (CurrentSession() != &session || session.shared().job_threads_gone) return nullptr;
    if (!polling.running) {
      polling.bell.Wait(rings, kPausedInterval);
      continue;
    }
    const bool wanted = polling.wanted.exchange(false);
    polling.began_ns = NowNs();
    const bool outstanding = polling.poll.load()(session);
    polling.last_whole_began_ns = polling.began_ns.exchange(0);
    quiet_polls = wanted || outstanding ? 0 : quiet_polls + 1;
    if (quiet_polls < kPollsBeforePause) {
      polling.bell.Wait(rings, kPollInterval);
      continue;
    }
    session.shared().gpu_polled_ns = 0;
    polling.running = false;
    if (polling.wanted) polling.running = true;  // Its caller may have seen us still running.
  }
}

}  // namespace

[[gnu::hot]] void KeepPolling(Session& session, bool (*poll)(Session&)) {
  Polling& polling = ProcessLocal<Polling>(session);
  if (!polling.wanted) polling.wanted = true;
  if (polling.running) return;
  const bool is_first = polling.poll.exchange(poll) == nullptr;
  session.shared().gpu_polled_ns = NowNs();
  polling.running = true;
  polling.bell.Ring();
  if (const int error = is_first ? StartOwnThread(session, PollUntilEnd) : 0) {
    SwitchOff(std::string("cannot start a thread: ") + std::strerror(error));
  }
}

void AwaitPoll(Session& session) {
  Polling& polling = ProcessLocal<Polling>(session);
  if (polling.poll == nullptr) return;
  const uint64_t asked_ns = NowNs();
  KeepPolling(session, polling.poll);
  polling.bell.Ring();
  const timespec pause = ToTimespec(kMillisecond / 10);
  while (polling.last_whole_began_ns < asked_ns) {
    const uint64_t began_ns = polling.began_ns;
    const uint64_t now = NowNs();
    if (now > asked_ns + kLongestWaitForTurn) return;
    if (began_ns != 0 && now > began_ns + kLongestHealthyPoll) return;
    nanosleep(&pause, nullptr);
  }
}

void WakePoller(Session& session) { ProcessLocal<Polling>(session).bell.Ring(); }

}  // namespace lockstep
