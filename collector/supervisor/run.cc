#include "collector/supervisor/run.h"

#include <fmt/chrono.h>
#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>

#include "collector/session/display.h"
#include "collector/supervisor/private_dir.h"
#include "collector/supervisor/supervisor.h"
#include "proto/collector_address.h"
#include "proto/environment.h"
#include "proto/guard_messages.h"
#include "proto/key.h"
#include "proto/variables.h"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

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

fs::path FindShim() {
  fs::path shim =
      fs::read_symlink("/proc/self/exe").parent_path().parent_path() / "lib/liblockstep.so";
  if (!fs::exists(shim)) {
    throw InputError(shim.string() + " is missing; keep lockstep's bin and lib folders together");
  }
  return shim;
}

void Preload(fs::path shim, const std::optional<PrivateDir>& scratch, const Display& display) {
  // LD_PRELOAD splits at these and has no quoting.
  if (shim.string().find_first_of(" :") != std::string::npos) {
    std::error_code error;
    if (scratch) fs::create_symlink(shim, scratch->path() / shim.filename(), error);
    if (!scratch || error) {
      return display.say("the job is not recorded: " + shim.string() +
                         " cannot be preloaded without a temporary folder; set TMPDIR");
    }
    shim = scratch->path() / shim.filename();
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

void DropBadVariables(const Display& display) {
  for (const BadVariable& variable : BadVariables()) {
    display.say(variable.complaint);
    unsetenv(variable.name);  // Or each rank would say it again.
  }
}

// False, after saying why, if the job must do without a collector. It runs all the same.
bool PrepareToCollect(std::optional<PrivateDir>& scratch, const RunOptions& options,
                      const Display& display) {
  try {
    scratch.emplace();
    // Nobody asked for TCP here, so a missing key is no mistake in the options.
    if (options.collector.empty() && !options.insecure && CollectorOfTasks()) LoadKey();
    return true;
  } catch (const std::runtime_error& error) {
    display.say(fmt::format("the job is recorded but not checked: {}", error.what()));
    return false;
  }
}

// Returns whether the senders write trace files of their own.
bool SetSendersVariables(const RunOptions& options, const std::optional<std::string>& address) {
  const bool keep_own_traces = !address || !options.collector.empty();
  SetOrUnset("LOCKSTEP_COLLECTOR", address);
  SetOrUnset("LOCKSTEP_SPILL_DIR", keep_own_traces ? std::nullopt : options.trace_dir);
  SetOrUnset("LOCKSTEP_TRACE_DIR", keep_own_traces ? options.trace_dir : std::nullopt);
  setenv("LOCKSTEP_ON_FAULT", options.on_fault == OnFault::kAbort ? "abort" : "report", 1);
  setenv("LOCKSTEP_ABORT_GRACE", fmt::format("{}ms", options.abort_grace->count()).c_str(), 1);
  setenv("LOCKSTEP_SUPERVISED", "1", 1);
  const bool is_guarded = address && options.guard != Guard::kOff;
  SetOrUnset(guard::kSocketVariable,
             is_guarded ? std::optional(guard::SocketBeside(*address)) : std::nullopt);
  return keep_own_traces;
}

struct Ending {
  RunOutcome outcome;
  bool was_interrupted = false;
};

Ending RunAndCleanUp(RunOptions options, const Signals& signals, const Display& display) {
  const fs::path shim = FindShim();
  const fs::path shown_dir = options.trace_dir.value_or(NewTraceDir());
  options.trace_dir = fs::absolute(shown_dir);
  if (!options.abort_grace) options.abort_grace = AbortGrace();

  std::optional<PrivateDir> scratch;
  std::optional<CollectorProcess> collector;
  std::optional<std::string> address;
  if (PrepareToCollect(scratch, options, display)) {
    address = "ipc://" + (scratch->path() / "collector").string();
    collector.emplace(*address, options, display);
    if (!collector->is_running()) address.reset();
  }
  if (!address && options.guard != Guard::kOff)
    display.say("the job runs unguarded, since the guard needs the collector");
  Preload(shim, scratch, display);
  if (SetSendersVariables(options, address) || collector->status().keeps_trace)
    display.say("recording to " + shown_dir.string());

  const std::vector<signalfd_siginfo> early_signals = TakePending(signals);
  std::optional<Job> job;
  try {
    job.emplace(options.command, signals.original_mask());
  } catch (const std::system_error& error) {
    display.say(fmt::format("{}; the job's command goes after `--`", error.what()));
    const bool is_absent = error.code() == std::errc::no_such_file_or_directory;
    return {{is_absent ? kExitNotFound : kExitCannotExecute}};
  }
  Supervisor supervisor(signals, *job, collector ? &*collector : nullptr, *options.abort_grace);
  supervisor.Deliver(early_signals);
  supervisor.AwaitConclusion();
  const ChildStatus concluded = collector ? collector->status() : ChildStatus{};
  if (concluded.has_findings && concluded.keeps_trace)
    display.say("to see this again: lockstep analyze " + ShellWord(shown_dir.string()));
  supervisor.AwaitCollector();

  // A job that died of its fault just before it could be aborted gets the same code.
  const bool died_of_fault =
      options.on_fault == OnFault::kAbort && concluded.has_fault && job->status() != 0;
  return {{*job->status(), supervisor.has_aborted() || died_of_fault, concluded.has_concluded,
           concluded.worst},
          supervisor.got_sigint() && job->DiedOf(SIGINT)};
}

}  // namespace

RunOutcome Run(RunOptions options, const Display& display) {
  std::signal(SIGCHLD, SIG_DFL);
  // Also those that are being ignored, since the job may choose to catch them.
  sigset_t all;
  sigfillset(&all);
  const Signals signals(all);
  DropBadVariables(display);
  const Ending ending = RunAndCleanUp(std::move(options), signals, display);
  // A shell takes any exit code, even 130, to mean that Ctrl-C was dealt with, and goes on.
  if (ending.was_interrupted) RaiseUnblocked(SIGINT);
  return ending.outcome;
}

}  // namespace lockstep
