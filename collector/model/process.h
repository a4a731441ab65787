#pragma once

#include <algorithm>
#include <csignal>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "collector/model/group.h"

namespace lockstep {

struct Attempt;

// A call that has not been seen to finish.
struct PendingCall {
  uint64_t sequence = 0;
  uint64_t launch = 0;  // The sequence number of the first call in its NCCL group.
  Track* track = nullptr;
  uint64_t position = 0;
  Call call;
  Micros entered_us = 0;
  uint32_t stream = 0;
  bool observed = true;  // Its finish would be reported.
  ThreadSet blocks = 0;
  std::optional<Micros> failed_us;
};

struct PendingJoin {
  Seat* seat = nullptr;
  std::optional<Rank> peer;
  uint32_t thread = 0;
  Stack stack;
  Micros entered_us = 0;
  std::optional<Micros> failed_us;
};

struct RecentCall {
  Interned<CallSpec> spec;
  const Track* track = nullptr;
  uint64_t sequence = 0;
};

struct ThreadStack {
  bool main = false;
  std::string activity;
  Stack stack;
};

// One that asks a process to end, rather than one that a crash raises.
constexpr bool IsOutsideSignal(uint32_t signal) {
  return signal == SIGTERM || signal == SIGKILL || signal == SIGINT || signal == SIGHUP ||
         signal == SIGQUIT || signal == SIGUSR1 || signal == SIGUSR2 || signal == SIGXCPU;
}

// One that schedulers send ahead of the end, and that jobs also use to mean "save now".
constexpr bool IsNotice(uint32_t signal) { return signal == SIGUSR1 || signal == SIGUSR2; }

// Time for a signalled job to save a checkpoint. One that runs on after that has ignored the
// signal.
inline constexpr Micros kSignalLasts = 600 * kSecond;

// Members named *_us are on the process's own clock, and *_at on the collector's.
struct Process {
  uint64_t id = 0;
  std::string host;
  uint32_t pid = 0;
  std::vector<uint32_t> ancestors;
  Micros started_unix_us = 0;  // On its host, so comparable only with its neighbours'.
  std::string command;

  struct Identity {
    std::optional<Rank> rank;
    uint32_t world_size = 0;
    std::string source;
    std::string job;
    uint32_t restart_count = 0;
    std::string torch_version;
  } identity;

  Attempt* attempt = nullptr;
  std::optional<Rank> rank;  // Global. Until it joins a group, only what its launcher says.
  std::vector<Seat*> seats;
  Process* parent = nullptr;  // The nearest ancestor that is armed too.
  bool has_ranked_child = false;

  Micros now_us = 0;
  Micros completion_lag_us = 0;
  Micros heard_at = 0;
  bool missed_start = false;  // Its oldest records had been dropped.
  uint32_t gaps = 0;
  uint64_t lost_calls = 0;

  ThreadSet threads = 0;
  Window<PendingCall> pending;  // Oldest first.
  std::vector<PendingJoin> joins;
  Window<RecentCall> recent;
  std::optional<Micros> failure_seen_at;  // A call or a join failed, and none has succeeded since.

  struct LastLaunch {
    uint64_t launch = 0;
    uint32_t thread = 0;
    const Channel* channel = nullptr;
    uint64_t position = 0;
  } last_launch;

  // For each collective that it reached last, the mean of how much longer the others were in it.
  Micros kept_waiting_us = 0;

  bool stopped = false;
  Micros resumed_us = 0;
  std::vector<ThreadStack> stacks;  // Sampled since its last call.

  struct Exception {
    std::string type;
    std::string message;
    Stack stack;
    Stack last_backward;
    uint32_t calls_in_last_backward = 0;
    Micros raised_us = 0;
    Micros seen_at = 0;
  };
  std::optional<Exception> exception;

  struct End {
    std::optional<uint32_t> exit_code;
    std::optional<uint32_t> signal;
    Micros ended_us = 0;
    Micros seen_at = 0;
  };
  std::optional<End> end;
  // By another process of the job.
  struct Signalled {
    uint32_t signal = 0;
    Micros unix_us = 0;  // On their host.
  };
  std::optional<Signalled> signalled;

  bool joined() const { return !seats.empty(); }
  bool IsLauncher() const { return has_ranked_child && !joined(); }
  // A driver may hold up our queries for as long as the job's own thread waits in it. A finish
  // would then go unseen, so calls count as they do without completion data.
  bool IsCutOffFromDevice() const { return completion_lag_us >= 2 * kSecond; }
  bool WouldSeeFinish(const PendingCall& call) const {
    return call.observed && (call.stream == 0 || !IsCutOffFromDevice());
  }
  // Senders report every second, or every ten before their process joins a group.
  Micros longest_silence() const { return joined() ? 4 * kSecond : 25 * kSecond; }
  bool IsSilent(Micros now) const { return !end && now - heard_at > longest_silence(); }
  // It may have been a script that ran before the rank's own, with the same variables.
  bool LeftWithoutJoining() const { return !joined() && !exception && end && end->exit_code == 0U; }
  bool IsGone() const { return end || exception; }
  // When it was first known to be ending.
  Micros gone_at() const { return exception ? exception->seen_at : end->seen_at; }
  Micros gone_unix_us() const {
    return started_unix_us + (exception ? exception->raised_us : end->ended_us);
  }
};

inline bool Track::IsKnown() const {
  return seat->process != nullptr &&
         std::max(gaps_before, seat->gaps_before) == seat->process->gaps;
}

}  // namespace lockstep
