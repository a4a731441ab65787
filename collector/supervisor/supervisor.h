#pragma once

#include <chrono>
#include <optional>
#include <vector>

#include "collector/session/signals.h"
#include "collector/supervisor/collector_process.h"
#include "collector/supervisor/group_signal_detector.h"
#include "collector/supervisor/job.h"

namespace lockstep {

// Stays with a running job: passes signals on, and ends it when the collector says so. It touches
// no trace and no network, so neither can hold it up.
class Supervisor {
 public:
  // `collector` is null for a job that goes unchecked.
  Supervisor(const Signals& signals, Job& job, CollectorProcess* collector,
             std::chrono::milliseconds abort_grace);

  // For signals that came before the job had started.
  void Deliver(const std::vector<signalfd_siginfo>& early);
  // Until the job has ended and the collector has concluded.
  void AwaitConclusion();
  // Until the collector's hooks have had their time.
  void AwaitCollector();

  bool has_aborted() const { return has_aborted_; }
  bool got_sigint() const { return got_sigint_; }

 private:
  using Clock = std::chrono::steady_clock;

  void Step();
  void HandleSignals();
  void Pass(const signalfd_siginfo& info, bool job_has_it);
  void Reap();
  void StopWithJob();
  void FollowAbort();

  const Signals& signals_;
  Job& job_;
  CollectorProcess* const collector_;
  const std::chrono::milliseconds abort_grace_;
  GroupSignalDetector group_signals_;
  std::optional<Clock::time_point> kill_at_;  // Set during an abort's grace.
  int stop_signal_ = 0;                       // Received, and not yet followed by SIGCONT.
  bool has_aborted_ = false;
  bool got_sigint_ = false;
};

std::vector<signalfd_siginfo> TakePending(const Signals& signals);
// Gives this process the signal's default action, though it is blocked.
void RaiseUnblocked(int signal);

}  // namespace lockstep
