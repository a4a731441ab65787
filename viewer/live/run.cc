#include <fmt/chrono.h>
#include <fmt/core.h>
#include <poll.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <memory>

#include "proto/environment.h"
#include "proto/format.h"
#include "proto/meeting.h"
#include "viewer/exit_codes.h"
#include "viewer/live/commands.h"
#include "viewer/live/descriptors.h"
#include "viewer/live/job.h"
#include "viewer/live/private_dir.h"
#include "viewer/live/say.h"
#include "viewer/live/signal_witness.h"
#include "viewer/live/signals.h"
#include "viewer/live/station.h"
#include "viewer/reports/text_report.h"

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
  if (job != nullptr && step != nullptr && MeetingOfTasks()) {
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
bool CannotMeetOtherTasks(const RunOptions& options) {
  if (!options.collector.empty() || options.insecure || !MeetingOfTasks()) return false;
  try {
    LoadKey();
    return false;
  } catch (const InputError& error) {
    Say(fmt::format("lockstep: the job is recorded but not checked: {}\n",
                    Printable(error.what())));
    return true;
  }
}

class Supervisor {
 public:
  Supervisor(const Signals& signals, Job& job, std::optional<Station>& station)
      : signals_(signals), job_(job), station_(station) {}

  // True if it aborted the job.
  bool RunToEnd() {
    while (!job_.status()) Step();
    const auto until = steady_clock::now() + kLongestDrain;
    while ((job_.HasSenders() || (station_ && station_->IsNeeded())) && steady_clock::now() < until)
      Step();
    return aborted_;
  }

 private:
  void Step() {
    if (station_) {
      Collect();
    } else {
      pollfd signals{signals_.descriptor(), POLLIN, 0};
      poll(&signals, 1, job_.status() ? 100 : -1);
    }
    while (const auto info = signals_.Take()) Handle(*info);
  }

  void Collect() {
    try {
      if (!station_->Step(signals_.descriptor())) return;
      aborted_ = true;
      job_.Kill();
    } catch (const std::exception& error) {
      Say(fmt::format("lockstep: the collector failed, and the job goes on unwatched: {}\n",
                      Printable(error.what())));
      station_.reset();
    }
  }

  void Handle(const signalfd_siginfo& info) {
    const int number = static_cast<int>(info.ssi_signo);
    if (number == SIGCHLD) return job_.Reap();
    if (station_) station_->NoteInterruption(number);
    // A second signal would cut clean-up short, or save a checkpoint twice.
    const bool job_has_it = witness_.AlsoGot(number) && job_.SharesOurGroup();
    const bool is_from_terminal = info.ssi_code == SI_KERNEL && number != SIGHUP;
    if (!job_has_it && !is_from_terminal) job_.Signal(number);
  }

  const Signals& signals_;
  Job& job_;
  std::optional<Station>& station_;
  SignalWitness witness_;
  bool aborted_ = false;
};

}  // namespace

int Run(RunOptions options) {
  std::signal(SIGCHLD, SIG_DFL);
  const Signals signals{SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2};
  const PrivateDir scratch;
  Preload(scratch);
  const fs::path shown_dir = options.trace_dir.value_or(NewTraceDir());
  options.trace_dir = fs::absolute(shown_dir);
  const bool abort_on_fault = options.on_fault == OnFault::kAbort;
  const bool is_alone = CannotMeetOtherTasks(options);
  const bool keeps_own_trace = is_alone || !options.collector.empty();
  const std::string address = "ipc://" + (scratch.path() / "collector").string();
  SetOrUnset("LOCKSTEP_COLLECTOR", is_alone ? std::nullopt : std::optional(address));
  SetOrUnset("LOCKSTEP_SPILL_DIR", keeps_own_trace ? std::nullopt : options.trace_dir);
  SetOrUnset("LOCKSTEP_TRACE_DIR", keeps_own_trace ? options.trace_dir : std::nullopt);
  setenv("LOCKSTEP_ON_FAULT", abort_on_fault ? "abort" : "report", 1);
  std::optional<Station> station;
  if (!is_alone) station.emplace(address, options);
  const auto has_trace = [&] { return access(options.trace_dir->c_str(), F_OK) == 0; };
  if (keeps_own_trace || (station->collects() && has_trace())) {
    Say(fmt::format("lockstep: recording to {}\n", Printable(shown_dir.string())));
  }

  std::optional<Job> job;
  try {
    job.emplace(options.command, signals.original_mask());
  } catch (const std::system_error& error) {
    Say(fmt::format("lockstep: {}; the job's command goes after `--`\n", Printable(error.what())));
    return error.code() == std::errc::no_such_file_or_directory ? kExitNotFound
                                                                : kExitCannotExecute;
  }
  AllowAllDescriptors();
  bool aborted = Supervisor(signals, *job, station).RunToEnd();
  const std::optional<Report> report = station ? station->Conclude() : std::nullopt;
  if (!report) return aborted ? kExitAborted : *job->status();

  if (!report->findings.empty() && has_trace()) {
    Say(fmt::format("lockstep: to see this again: lockstep analyze {}\n",
                    Printable(ShellWord(shown_dir.string()))));
  }
  // A job that died of its fault just before it could be aborted gets the same code.
  aborted |= abort_on_fault && report->verdict == Verdict::kFault && job->status() != 0;
  return aborted ? kExitAborted : *job->status();
}

}  // namespace lockstep
