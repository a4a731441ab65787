#include "collector/sources/logs/launchers.h"

#include <algorithm>
#include <csignal>

#include "collector/sources/logs/bounds.h"
#include "collector/sources/logs/text.h"

namespace lockstep::logs {
namespace {

constexpr uint64_t kLinesOfSummary = 400;
constexpr Rank kMaxWorkersOfLauncher = 4096;

constexpr std::pair<std::string_view, int> kSignalNames[] = {
    {"SIGKILL", SIGKILL},       {"Killed", SIGKILL},
    {"Out Of Memory", SIGKILL}, {"SIGSEGV", SIGSEGV},
    {"SIGABRT", SIGABRT},       {"Segmentation fault", SIGSEGV},
    {"Aborted", SIGABRT},       {"SIGBUS", SIGBUS},
    {"Bus error", SIGBUS},      {"SIGTERM", SIGTERM},
    {"SIGINT", SIGINT},         {"Terminated", SIGTERM},
    {"SIGHUP", SIGHUP},         {"SIGFPE", SIGFPE},
    {"Floating point", SIGFPE}, {"Illegal instruction", SIGILL},
    {"SIGILL", SIGILL}};

// As a number or by name. 0 if there is none.
int SignalIn(std::string_view text) {
  if (uint8_t number = 0; Begins(text, " {}", number)) return number;
  for (const auto& [name, signal] : kSignalNames) {
    if (Has(text, name)) return signal;
  }
  return 0;
}

// Negative for a signal, and 0 if the text tells of no end.
int ExitCodeIn(std::string_view text) {
  int16_t code = 0;
  if (Match(text, "exit code {}", code) || Match(text, "with code {}", code)) return code;
  return -SignalIn(Has(text, "signal ") ? After(text, "signal ") : text);
}

// Where hosts share a file, the pid or thread in glog's head may be all that tells them apart.
std::string LauncherKeyOf(const Line& line) {
  uint64_t micros = 0, id = 0;
  const bool has_id = Match(line.text.substr(0, line.text.find(".py:")), ".{} {} ", micros, id);
  return line.voice.label + (has_id ? " " + std::to_string(id) : "");
}

Exit ExitAt(const Run& run, const Line& line, int code) {
  return {code, run.QuoteOf(line), line.voice.stamp, line.number, run.IsPastTimeout()};
}

void AddFailed(const Run& run, const Line& line, Launcher& launcher, Launcher::Worker worker,
               int code) {
  worker.exit = launcher.reaction;
  worker.exit.code = code;
  worker.exit.quote = run.QuoteOf(line);
  if (launcher.failed.size() < kMaxWorkersOfLauncher && worker.local < kMaxWorkersOfLauncher)
    launcher.failed.push_back(std::move(worker));
}

void NoteExit(Run& run, const Line& line, const Voice& voice, std::string_view host, int code) {
  Account& account =
      voice.rank ? run.AccountOr(voice) : run.AccountAt("task " + std::to_string(*voice.task));
  if (!voice.rank) account.voice = voice;
  if (!account.exit) account.exit = ExitAt(run, line, code);
  if (account.host.empty()) account.host = Kept(host);
  account.is_accounted_for = true;
  // srun ends the other tasks once one has failed, if it is asked to.
  account.was_torn_down |= code == -SIGTERM && run.has_failure;
  run.has_failure = true;
}

// "srun: error: node1: tasks 0,2-3: Killed"
void ReadSrun(Run& run, const Line& line) {
  std::string_view host, noun;
  const std::string_view text = After(line.text, "srun: error: ");
  if (!Begins(text, "{}: {} ", host, noun) || !noun.starts_with("task")) return;
  const std::string_view list = After(After(text, ": task"), " ");
  const int code = ExitCodeIn(After(list, ": "));
  const Ranks tasks = code == 0 ? Ranks{} : ParseRanks(list);
  run.tasks_are_ranks |= tasks.size() > 1;
  for (const Rank task : tasks) NoteExit(run, line, {.task = task}, host, code);
}

}  // namespace

bool LauncherReader::HasEndedBefore(const Line& line) const {
  return ended_.contains(LauncherKeyOf(line));
}

Launcher& LauncherReader::LauncherOf(Run& run, const Line& line, bool ends) {
  const std::string key = LauncherKeyOf(line);
  if (ends && ended_.size() < kMaxEntries) ended_.insert(key);
  Launcher*& known = ending_[key];
  if (known == nullptr && run.launchers.size() < kMaxRanks) {
    known = &run.launchers.emplace_back(Launcher{.label = line.voice.label});
    known->reaction = ExitAt(run, line, 0);
  }
  Launcher& launcher = known != nullptr ? *known : run.launchers.back();
  if (ends || known == nullptr) ending_.erase(key);
  run.has_content = true;
  if (line.voice.stamp) run.last_trouble = line.voice.stamp;
  return launcher;
}

void LauncherReader::ReadSummary(Run& run, const Line& line, TracebackReader& tracebacks) {
  const std::string_view text = line.text;
  if (entries_.size() == kMaxEntries) entries_.clear();
  Rank rank = 0, local = 0;
  int16_t code = 0;
  uint32_t pid = 0;
  if (std::string_view host; Has(text, "host  ") && Match(text, "host : {}", host)) {
    entries_[line.voice.label] = {Kept(host)};
  } else if (Match(text, "rank : {} (local_rank: {})", rank, local)) {
    if (local > rank || rank >= kMaxRanks) return;
    Entry& entry = entries_[line.voice.label];
    entry.rank = rank;
    entry.local = local;
    needed_until_ = line.number + kLinesOfSummary;
  } else if (Match(text, "exitcode : {} (pid: {})", code, pid)) {
    const Entry entry = std::exchange(entries_[line.voice.label], {});
    if (!entry.rank) return;
    // Hosts in containers have the same pids, so the rest of the entry has to fit too.
    const Rank first_rank = *entry.rank - entry.local;
    const auto fits = [&](const Launcher& each) {
      const bool has_pid = each.signalled.contains(pid) ||
                           std::ranges::count(each.failed, pid, &Launcher::Worker::pid) > 0;
      return each.first_rank ? each.first_rank == first_rank
                             : has_pid || each.label == line.voice.label;
    };
    const auto merit = [&](const Launcher& each) {
      return std::tuple(
          fits(each), each.first_rank.has_value(), each.label == line.voice.label,
          each.signalled.contains(pid) || (!each.failed.empty() && each.failed[0].pid == pid));
    };
    constexpr ptrdiff_t kLaunchersSearched = 1024;
    const auto end = run.launchers.end();
    const auto best = std::ranges::max_element(
        end - std::min(kLaunchersSearched, std::ssize(run.launchers)), end, {}, merit);
    Launcher& launcher = best != end && fits(*best) ? *best : LauncherOf(run, line, true);
    launcher.first_rank = first_rank;
    if (!entry.host.empty()) launcher.host = entry.host;
    if (std::ranges::count(launcher.failed, pid, &Launcher::Worker::pid) == 0)
      AddFailed(run, line, launcher, {entry.local, pid}, code);
    tracebacks.ExpectFrom({.rank = entry.rank}, line.number + kLinesOfSummary);
  }
}

void LauncherReader::Read(Run& run, const Line& line, TracebackReader& tracebacks) {
  const std::string_view text = line.text;
  uint32_t pid = 0;
  Rank rank = 0;
  int16_t code = 0;
  std::string_view host;
  if (Match(text, "Sending process {} closing", pid) ||
      Match(text, "ing process {} via signal", pid) || Match(text, "Killing subprocess {}", pid)) {
    Launcher& launcher = LauncherOf(run, line, false);
    launcher.signals_only_survivors = !Has(text, "Killing subprocess");
    if (launcher.signalled.size() < kMaxWorkersOfLauncher)
      launcher.signalled.try_emplace(pid, run.QuoteOf(line));
    if (Has(text, "Terminating")) spawner_ = &launcher;
  } else if (Match(text, "failed (exitcode: {}) local_rank: {} (pid: {})", code, rank, pid)) {
    AddFailed(run, line, LauncherOf(run, line, true), {rank, pid}, code);
    needed_until_ = line.number + kLinesOfSummary;
  } else if (Match(text, "exits with return code = {}", code)) {
    // DeepSpeed prints the command of the last rank that it started, whichever has failed.
    AddFailed(run, line, LauncherOf(run, line, true), {}, code);
  } else if (Match(text, "rocess {} terminated with ", rank) && !Has(text, "PID")) {
    const bool has_raised = Has(text, "following error");
    if (!has_raised && ExitCodeIn(After(text, "terminated with ")) == 0) return;
    Launcher* spawner = std::exchange(spawner_, nullptr);
    ending_.clear();
    AddFailed(run, line, spawner != nullptr ? *spawner : LauncherOf(run, line, true), {rank},
              has_raised ? 1 : ExitCodeIn(After(text, "terminated with ")));
    if (has_raised) tracebacks.ExpectFrom({.local = rank}, line.number + 1);
  } else if (Match(text, "[rank: {}] Child process with PID {} terminated", rank, pid) ||
             Match(text, "process rank {} with PID {} on node {} exited", rank, pid, host)) {
    const int exit_code = ExitCodeIn(text);
    if (rank < kMaxRanks && exit_code != 0) NoteExit(run, line, {.rank = rank}, host, exit_code);
  } else if (Has(text, "srun: error: ")) {
    ReadSrun(run, line);
  } else if (Has(text, " death signal") && Has(text, "Received ")) {
    run.NoteInterruption(SignalIn(After(text, "Received ")), line);
  } else if (Has(text, " CANCELLED AT ") && Has(text, "*** ")) {
    run.NoteInterruption(0, line);
  } else if (Has(text, "Setting OMP_NUM_THREADS environment")) {
    run.has_content = run.has_banner = true;
  } else if (Has(text, "--local-ranks-filter") || Has(text, "--local_ranks_filter")) {
    // Its list may name every rank.
    run.has_tee = true;
  } else {
    ReadSummary(run, line, tracebacks);
  }
}

}  // namespace lockstep::logs
