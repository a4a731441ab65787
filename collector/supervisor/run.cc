#include "collector/supervisor/run.h"

#include <fmt/chrono.h>
#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <memory>

#include "collector/session/descriptors.h"
#include "collector/session/signals.h"
#include "collector/supervisor/collector_or_relay.h"
#include "collector/supervisor/group_signal_detector.h"
#include "collector/supervisor/job.h"
#include "collector/supervisor/private_dir.h"
#include "proto/collector_address.h"
#include "proto/environment.h"
#include "proto/format.h"

namespace lockstep {
namespace {

namespace fs = std::filesystem;
using std::chrono::steady_clock;

constexpr auto kLongestDrain = std::chrono::seconds(5);
constexpr int kExitCannotExecute = 126;
constexpr int kExitNotFound = 127;

fs::path NewTraceDir() {
  // The tasks of a Slurm step agree on one folder, where they share a file system.
  const char* job = std::getenv("SLURM_JOB_ID");
  const char* step = std::getenv("SLURM_STEP_ID");
  if (job != nullptr && step != nullptr && CollectorOfTasks()) {
    return fs::path("lockstep-traces") /
           fmt::format("slurm-{}.{}", std::atoll(job), std::atoll(step));
  }
  return fs::path("lockstep-traces") /
         fmt::format("{:%Y%m%d-%H%M%S}-{}", fmt::localtime(std::time(nullptr)), getpid());
}

void SetOrUnset(const char* name, const std::optional<std::string>& value) {
  if (value) {
    setenv(name, value->c_str(), 1);
  } else {
    unsetenv(name);
  }
}

void Preload(const PrivateDir& scratch) {
  fs::path shim =
      fs::read_symlink("/proc/self/exe").parent_path().parent_path() / "lib/liblockstep.so";
  if (!fs::exists(shim)) {
    throw InputError(shim.string() + " is missing; keep lockstep's bin and lib folders together");
  }
  // LD_PRELOAD splits at these and has no quoting.
  if (shim.string().find_first_of(" :") != std::string::npos) {
    fs::create_symlink(shim, scratch.path() / shim.filename());
    shim = scratch.path() / shim.filename();
  }
  // Last, since allocators and sanitizers want to be first, but ahead of a preloaded NCCL.
  std::string list = Variable("LD_PRELOAD");
  if (const size_t nccl = list.find("libnccl.so"); nccl != list.npos) {
    list.insert(list.find_last_of(" :", nccl) + 1, shim.string() + ":");
  } else {
    list += (list.empty() ? "" : ":") + shim.string();
  }
  setenv("LD_PRELOAD", list.c_str(), 1);
}

std::string ShellWord(const std::string& word) {
  if (word.find_first_of(" \t\n'\"\\$`&|;<>()*?[]{}!#~") == std::string::npos) return word;
  std::string quoted = "'";
  for (const char letter : word)
    quoted += letter == '\'' ? std::string("'\\''") : std::string(1, letter);
  return quoted + "'";
}

// Nobody asked for TCP here, so a missing key must not keep the job from running.
bool CannotReachOtherTasks(const RunOptions& options, const Display& display) {
  if (!options.collector.empty() || options.insecure || !CollectorOfTasks()) return false;
  try {
    LoadKey();
    return false;
  } catch (const InputError& error) {
    display.say(fmt::format("the job is recorded but not checked: {}", error.what()));
    return true;
  }
}

class Supervisor {
 public:
  Supervisor(const Signals& signals, Job& job, std::optional<CollectorOrRelay>& collector,
             const Display& display)
      : signals_(signals), job_(job), collector_(collector), display_(display) {}

  // True if it aborted the job.
  bool RunToEnd() {
    while (!job_.status()) Step();
    const auto until = steady_clock::now() + kLongestDrain;
    while ((job_.HasSenders() || (collector_ && collector_->IsNeeded())) &&
           steady_clock::now() < until)
      Step();
    return aborted_;
  }

 private:
  void Step() {
    if (collector_) {
      Collect();
    } else {
      pollfd signals{signals_.descriptor(), POLLIN, 0};
      poll(&signals, 1, job_.status() ? 100 : -1);
    }
    while (const auto info = signals_.Take()) Handle(*info);
  }

  void Collect() {
    try {
      if (!collector_->Step(signals_.descriptor())) return;
      aborted_ = true;
      job_.Kill();
    } catch (const std::exception& error) {
      display_.say(
          fmt::format("the collector failed, and the job goes on unwatched: {}", error.what()));
      collector_.reset();
    }
  }

  void Handle(const signalfd_siginfo& info) {
    const int number = static_cast<int>(info.ssi_signo);
    if (number == SIGCHLD) return job_.Reap();
    if (collector_) collector_->NoteInterruption(number);
    // A second signal would cut clean-up short, or save a checkpoint twice.
    const bool job_has_it = group_signals_.AlsoGot(number) && job_.SharesOurGroup();
    const bool is_from_terminal = info.ssi_code == SI_KERNEL && number != SIGHUP;
    if (!job_has_it && !is_from_terminal) job_.Signal(number);
  }

  const Signals& signals_;
  Job& job_;
  std::optional<CollectorOrRelay>& collector_;
  const Display& display_;
  GroupSignalDetector group_signals_;
  bool aborted_ = false;
};

}  // namespace

RunOutcome Run(RunOptions options, const Display& display) {
  std::signal(SIGCHLD, SIG_DFL);
  const Signals signals{SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2};
  const PrivateDir scratch;
  Preload(scratch);
  const fs::path shown_dir = options.trace_dir.value_or(NewTraceDir());
  options.trace_dir = fs::absolute(shown_dir);
  const bool abort_on_fault = options.on_fault == OnFault::kAbort;
  const bool is_alone = CannotReachOtherTasks(options, display);
  const bool keeps_own_trace = is_alone || !options.collector.empty();
  const std::string address = "ipc://" + (scratch.path() / "collector").string();
  SetOrUnset("LOCKSTEP_COLLECTOR", is_alone ? std::nullopt : std::optional(address));
  SetOrUnset("LOCKSTEP_SPILL_DIR", keeps_own_trace ? std::nullopt : options.trace_dir);
  SetOrUnset("LOCKSTEP_TRACE_DIR", keeps_own_trace ? options.trace_dir : std::nullopt);
  setenv("LOCKSTEP_ON_FAULT", abort_on_fault ? "abort" : "report", 1);
  std::optional<CollectorOrRelay> collector;
  if (!is_alone) collector.emplace(address, options, display);
  const auto has_trace = [&] { return access(options.trace_dir->c_str(), F_OK) == 0; };
  if (keeps_own_trace || (collector->collects() && has_trace())) {
    display.say(fmt::format("recording to {}", shown_dir.string()));
  }

  std::optional<Job> job;
  try {
    job.emplace(options.command, signals.original_mask());
  } catch (const std::system_error& error) {
    display.say(fmt::format("{}; the job's command goes after `--`", error.what()));
    return {error.code() == std::errc::no_such_file_or_directory ? kExitNotFound
                                                                 : kExitCannotExecute};
  }
  AllowAllDescriptors();
  bool aborted = Supervisor(signals, *job, collector, display).RunToEnd();
  const std::optional<Report> report = collector ? collector->Conclude() : std::nullopt;
  if (!report) return {*job->status(), aborted};

  if (!report->findings.empty() && has_trace()) {
    display.say(
        fmt::format("to see this again: lockstep analyze {}", ShellWord(shown_dir.string())));
  }
  // A job that died of its fault just before it could be aborted gets the same code.
  aborted |= abort_on_fault && report->verdict == Verdict::kFault && job->status() != 0;
  return {*job->status(), aborted};
}

}  // namespace lockstep
