#pragma once

#include <csignal>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "collector/model/group.h"
#include "collector/model/host_evidence.h"
#include "collector/model/testimony.h"
#include "collector/model/thresholds.h"

namespace lockstep {

struct Attempt;
struct Observation;

// For a call that runs on a stream, where the source does not know which.
inline constexpr uint32_t kUnknownStream = UINT32_MAX - 1;

struct EnteredCall {
  uint64_t call_id = 0;  // Numbers a process's calls from 1.
  Micros time_us = 0;
  Call call;
  uint32_t thread = 0;
  uint32_t stream = 0;  // 0 for a call that uses none.
  bool launched_with_previous = false;
  bool observed = true;    // Its finish would be reported.
  bool is_folded = false;  // Its source says itself how the time between calls was spent.
};

// A call that has not been seen to finish.
struct PendingCall {
  // As an aggregate it would first be cleared as a whole, which takes longer than all the rest.
  PendingCall(const EnteredCall& entered, uint64_t launch, Sequence& sequence)
      : call_id(entered.call_id),
        launch(launch),
        sequence(&sequence),
        position(sequence.next - 1),
        call(entered.call),
        entered_us(entered.time_us),
        stream(entered.stream),
        observed(entered.observed) {}

  uint64_t call_id = 0;
  uint64_t launch = 0;  // The id of the first call in its NCCL group.
  Sequence* sequence = nullptr;
  uint64_t position = 0;
  Call call;
  Micros entered_us = 0;
  uint32_t stream = 0;
  bool observed = true;
  bool is_paced = false;         // Its thread is the one that its process's pace follows.
  ThreadSet blocks = 0;          // Threads that wait for it to finish.
  ThreadSet blocks_launch = 0;   // Threads that wait in the backend to launch it.
  ThreadSet perhaps_blocks = 0;  // The source does not know whether these wait for it.
  std::optional<Micros> failed_us;

  std::pair<uint64_t, const Member*> launch_in_group() const { return {launch, sequence->member}; }
};

// How far a stream has got towards a launch.
struct StreamProgress {
  std::optional<bool> started;
  Micros started_us = 0;        // Only if it was seen not to have started before.
  std::vector<uint64_t> after;  // Calls on other streams that must finish first.
};

struct PendingJoin {
  Member* member = nullptr;
  std::optional<Rank> peer;  // Only this member is needed.
  uint32_t thread = 0;
  bool nonblocking = false;  // The thread goes on, and the end is seen only when it asks.
  Stack stack;
  Micros entered_us = 0;
  std::optional<Micros> failed_us;
};

struct RecentCall {
  Interned<CallSpec> spec;
  const Sequence* sequence = nullptr;
  uint64_t call_id = 0;
};

struct ThreadStack {
  bool main = false;
  std::string activity;  // "running", the system call that it is blocked in, or empty.
  Stack stack;
};

// One that asks a process to end, rather than one that a crash raises.
constexpr bool IsOutsideSignal(uint32_t signal) {
  return signal == SIGTERM || signal == SIGKILL || signal == SIGINT || signal == SIGHUP ||
         signal == SIGQUIT || signal == SIGUSR1 || signal == SIGUSR2 || signal == SIGXCPU;
}

// One that schedulers send ahead of the end, and that jobs also use to mean "save now".
constexpr bool IsNotice(uint32_t signal) {
  return signal != SIGTERM && signal != SIGKILL && signal != SIGINT && signal != SIGHUP &&
         signal != SIGQUIT;
}

// What people call a job.
struct JobName {
  std::string script;
  std::string scheduler_id;

  auto operator<=>(const JobName&) const = default;
};

// Members named *_us are on the process's own clock, and *_at on the collector's.
struct Process {
  struct Identity {
    std::optional<Rank> rank;
    uint32_t world_size = 0;
    std::string source;
    std::string job;
    uint32_t restart_count = 0;
    uint32_t max_restarts = 0;
    bool job_is_allocation = false;
    std::string launch;  // Equal for processes that one launcher started on several hosts.
    JobName job_name;
  };

  // What is known of it was true at one moment, no earlier than `now_us`. No more will follow.
  struct Snapshot {
    bool at_abort = false;  // It seems to have been taken because the job was being given up.
  };

  struct Exception {
    std::string type;
    Secret message;
    Stack stack;
    Stack last_backward;
    uint32_t calls_in_last_backward = 0;
    Micros raised_us = 0;
    Micros seen_at = 0;
  };

  struct End {
    std::optional<uint32_t> exit_code;
    std::optional<uint32_t> signal;
    Micros ended_us = 0;
    Micros seen_at = 0;
  };

  struct DeviceFault {
    uint32_t code = 0;
    std::string name;
    std::optional<uint32_t> device;
    Micros seen_at = 0;
  };

  struct Signalled {
    uint32_t signal = 0;
    Micros host_us = 0;
  };

  struct Test {
    Secret name;
    Micros began_us = 0;
    bool inherited = false;
  };

  struct CallTime {
    uint64_t channel = 0;
    uint64_t position = 0;
    Micros entered_us = 0;
  };

  struct LastLaunch {
    uint64_t launch = 0;
    uint32_t thread = 0;
    const Sequence* sequence = nullptr;  // Null unless it went to a stream.
    uint64_t position = 0;
    Micros entered_us = 0;
    uint64_t displaced = 0;  // The stamp that it took the place of in Arrivals::after.
  };

  uint64_t id = 0;
  std::string host;  // Empty if unknown, and the pid is then 0.
  uint32_t pid = 0;
  std::vector<uint32_t> ancestors;
  Micros started_unix_us = 0;
  Micros started_host_us = 0;  // On a clock that it shares with the other processes of its host.
  Identity identity;

  Attempt* attempt = nullptr;
  std::optional<Rank> rank;  // Global. Until it has joined, only what its launcher says.
  bool has_joined = false;
  uint32_t world = 0;
  bool goes_by_launcher_rank = false;  // Its launcher numbered more processes than its world has.
  std::vector<Member*> members;
  Process* parent = nullptr;  // The nearest ancestor that is armed too.
  bool has_ranked_child = false;

  Micros now_us = 0;
  Micros completion_lag_us = 0;
  Micros heard_at = 0;
  std::optional<Snapshot> snapshot;
  bool missed_start = false;  // Its oldest records had been dropped.
  uint32_t gaps = 0;
  uint64_t lost_calls = 0;

  ThreadSet threads = 0;
  Window<PendingCall> pending;  // Oldest first.
  // By launch and group, since one launch may go to several GPUs.
  std::map<std::pair<uint64_t, const Member*>, StreamProgress> stream_progress;
  std::vector<PendingJoin> joins;
  std::vector<Member*> closings;  // Those that a thread is blocked in.
  Window<RecentCall> recent;
  std::optional<Micros> failure_seen_at;  // A call or a join failed, and none has succeeded since.
  Micros failure_us = 0;
  uint64_t released_groups = 0;
  LastLaunch last_launch;
  ProcessPace pace;
  ProcessRoutine routine;

  bool stopped = false;
  Micros resumed_us = 0;
  std::vector<ThreadStack> stacks;           // Sampled since its last call.
  std::shared_ptr<const Observation> watch;  // Set if it was watched from outside.

  Window<Test> tests;           // Oldest first.
  Window<CallTime> call_times;  // Of recent calls, where they may have to be placed in a test.
  std::unique_ptr<const HostEvidence> host_evidence;

  std::optional<DeviceFault> device_fault;
  std::optional<Exception> exception;
  std::optional<End> end;
  std::optional<Signalled> signalled;    // By another process of the job.
  std::optional<Signalled> last_signal;  // By any, even itself.
  std::unique_ptr<Testimony> testimony;

  bool joined() const { return has_joined; }
  bool IsLauncher() const { return has_ranked_child && !joined(); }

  // A driver may hold up our queries for as long as the job's own thread waits in it. A finish
  // would then go unseen, so calls count as they do without completion data.
  bool IsCutOffFromDevice() const { return completion_lag_us >= thresholds::kDriverBlocked; }
  bool WouldSeeFinish(const PendingCall& call) const {
    return call.observed && (call.stream == 0 || !IsCutOffFromDevice());
  }
  // How long it is known to have been unfinished, with no progress in its group.
  Micros AgeOf(const PendingCall& call) const {
    const Micros lag = call.stream != 0 && !IsCutOffFromDevice() ? completion_lag_us : 0;
    return call.failed_us.value_or(now_us - lag) -
           std::max({call.entered_us, call.sequence->member->progress_us, resumed_us});
  }
  // No wait of its is older than this. Negative if it has none.
  Micros OldestWait() const {
    if (!joins.empty() || !closings.empty() || (snapshot && !pending.empty())) return INT64_MAX;
    return pending.empty() ? -1 : std::max<Micros>(now_us - pending.front().entered_us, 0);
  }
  // Null if it has finished.
  const PendingCall* FindPending(uint64_t call_id) const;
  // The sampled stack of its main thread, or null.
  const ThreadStack* MainStack() const;

  Micros longest_silence() const {
    return joined() ? thresholds::kSilence : thresholds::kSilenceBeforeJoining;
  }
  bool IsSilent(Micros now) const {
    return !end && !snapshot && now - heard_at > longest_silence();
  }

  bool IsGone() const { return end || exception; }
  // When it was first known to be ending.
  Micros gone_at() const { return exception ? exception->seen_at : end->seen_at; }
  Micros gone_us() const { return exception ? exception->raised_us : end->ended_us; }
};

inline const PendingCall* Process::FindPending(uint64_t call_id) const {
  if (pending.empty()) return nullptr;
  if (pending.front().call_id == call_id) return &pending.front();
  const auto found = std::ranges::lower_bound(pending, call_id, {}, &PendingCall::call_id);
  return found != pending.end() && found->call_id == call_id ? &*found : nullptr;
}

inline const ThreadStack* Process::MainStack() const {
  const auto main = std::ranges::find(stacks, true, &ThreadStack::main);
  return main == stacks.end() || main->stack.site->cited() == nullptr ? nullptr : &*main;
}

inline bool Sequence::IsExact() const {
  return member->process != nullptr && !is_lower_bound &&
         std::max(gaps_before, member->gaps_before) == member->process->gaps;
}

}  // namespace lockstep
