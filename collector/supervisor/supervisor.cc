#include "collector/supervisor/supervisor.h"

#include <poll.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <map>
#include <utility>

namespace lockstep {
namespace {

using std::chrono::duration_cast;
using std::chrono::milliseconds;

constexpr std::chrono::seconds kLongestDrain{5};
constexpr milliseconds kPollWhileRunning{1000};
constexpr milliseconds kPollWhileEnding{50};
// Schedulers signal one process after the other.
constexpr milliseconds kTimeToSignalGroup{100};
constexpr size_t kMaxSignalsAtOnce = 1024;

bool IsStopSignal(int number) {
  return number == SIGTSTP || number == SIGTTIN || number == SIGTTOU;
}

bool MayEndJob(int number) {
  return !IsStopSignal(number) && number != SIGCHLD && number != SIGCONT && number != SIGURG &&
         number != SIGWINCH && !IsIgnoredSignal(number);
}

// A terminal signals its whole foreground group, except for the SIGHUP to a session's leader.
bool IsFromTerminal(const signalfd_siginfo& info) {
  const int number = static_cast<int>(info.ssi_signo);
  return info.ssi_code == SI_KERNEL &&
         (number == SIGINT || number == SIGQUIT || number == SIGWINCH || IsStopSignal(number));
}

// News of our children, or a SIGPIPE or SIGXFSZ for one of our own writes.
bool IsAboutUs(const signalfd_siginfo& info) {
  return (info.ssi_signo == SIGCHLD && info.ssi_code > 0) ||
         info.ssi_pid == static_cast<uint32_t>(getpid());
}

}  // namespace

std::vector<signalfd_siginfo> TakePending(const Signals& signals) {
  std::vector<signalfd_siginfo> pending;
  for (size_t taken = 0; taken < kMaxSignalsAtOnce; ++taken) {
    const std::optional<signalfd_siginfo> info = signals.Take();
    if (!info) break;
    if (!IsAboutUs(*info)) pending.push_back(*info);
  }
  return pending;
}

void RaiseUnblocked(int signal) {
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  const auto earlier_action = std::signal(signal, SIG_DFL);
  raise(signal);
  sigprocmask(SIG_UNBLOCK, &only, nullptr);
  sigprocmask(SIG_BLOCK, &only, nullptr);
  std::signal(signal, earlier_action);
}

Supervisor::Supervisor(const Signals& signals, Job& job, CollectorProcess* collector,
                       milliseconds abort_grace)
    : signals_(signals), job_(job), collector_(collector), abort_grace_(abort_grace) {
  job_.Spare([this](pid_t pid) {
    return pid == group_signals_.pid() || BelongsToHook(pid, collector_->pid());
  });
}

void Supervisor::Deliver(const std::vector<signalfd_siginfo>& early) {
  for (const signalfd_siginfo& info : early) Pass(info, false);
}

void Supervisor::AwaitConclusion() {
  while (!job_.status() || kill_at_) Step();
  const auto until = Clock::now() + kLongestDrain;
  if (collector_ != nullptr) collector_->KillIfSilent();
  while (kill_at_ || (job_.HasSenders() && Clock::now() < until)) Step();
  if (collector_ == nullptr) return;
  collector_->KillIfSilent();
  collector_->Conclude(duration_cast<milliseconds>(until - Clock::now()));
  while (kill_at_ || (collector_->is_running() &&
                      collector_->status().phase < ChildStatus::Phase::kConcluded)) {
    Step();
  }
}

void Supervisor::AwaitCollector() {
  while (collector_ != nullptr && collector_->is_running()) Step();
}

void Supervisor::Step() {
  std::array sources{pollfd{signals_.descriptor(), POLLIN, 0},
                     pollfd{collector_ != nullptr ? collector_->descriptor() : -1, POLLIN, 0}};
  const milliseconds timeout = job_.status() || kill_at_ ? kPollWhileEnding : kPollWhileRunning;
  const Clock::time_point began = Clock::now();
  poll(sources.data(), sources.size(), static_cast<int>(timeout.count()));
  const milliseconds waited = std::min(duration_cast<milliseconds>(Clock::now() - began), timeout);
  HandleSignals();
  Reap();
  StopWithJob();
  if (collector_ == nullptr) return;
  collector_->Update(waited);
  FollowAbort();
}

void Supervisor::HandleSignals() {
  const Clock::time_point until = Clock::now() + kTimeToSignalGroup;
  // Real-time signals queue up here, and show only once in the detector.
  std::map<uint32_t, bool> went_to_group;
  for (const signalfd_siginfo& info : TakePending(signals_)) {
    const int number = static_cast<int>(info.ssi_signo);
    // First, or the collector could see ranks die of it before it knew why.
    if (collector_ != nullptr && MayEndJob(number)) collector_->NoteInterruption(number);
    const auto [entry, is_new] = went_to_group.try_emplace(info.ssi_signo);
    if (is_new) entry->second = group_signals_.AlsoGot(number, until) || IsFromTerminal(info);
    Pass(info, entry->second && job_.SharesOurGroup());
  }
}

void Supervisor::Pass(const signalfd_siginfo& info, bool job_has_it) {
  const int number = static_cast<int>(info.ssi_signo);
  got_sigint_ |= number == SIGINT;
  if (IsStopSignal(number)) stop_signal_ = number;
  if (number == SIGCONT) stop_signal_ = 0;
  // A second signal would cut clean-up short, or save a checkpoint twice.
  if (job_has_it) return;
  const sigval value{.sival_ptr = reinterpret_cast<void*>(info.ssi_ptr)};
  job_.Signal(number, info.ssi_code == SI_QUEUE ? std::optional(value) : std::nullopt);
}

void Supervisor::Reap() {
  job_.Reap([this](pid_t pid, int wait_status) {
    if (collector_ != nullptr && pid == collector_->pid()) collector_->NoteEnd(wait_status);
  });
}

// A shell waits for us, not for the job. But a job may catch the signal and go on, and so must we.
void Supervisor::StopWithJob() {
  if (stop_signal_ == 0 || !job_.is_stopped()) return;
  if (collector_ != nullptr) collector_->Signal(SIGSTOP);
  RaiseUnblocked(std::exchange(stop_signal_, 0));
  if (collector_ != nullptr) collector_->Signal(SIGCONT);
}

void Supervisor::FollowAbort() {
  if (collector_->status().aborts_job && !std::exchange(has_aborted_, true)) {
    kill_at_ = Clock::now() + abort_grace_;
    if (abort_grace_.count() > 0) job_.Terminate();
  }
  if (kill_at_ && (Clock::now() >= *kill_at_ || !job_.HasProcesses())) {
    job_.Kill();
    kill_at_.reset();
  }
}

}  // namespace lockstep
