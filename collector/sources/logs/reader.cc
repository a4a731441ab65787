#include "collector/sources/logs/reader.h"

#include <algorithm>

#include "collector/sources/logs/bounds.h"
#include "collector/sources/logs/cues.h"
#include "collector/sources/logs/failures.h"
#include "collector/sources/logs/launchers.h"
#include "collector/sources/logs/lines.h"
#include "collector/sources/logs/nccl_lines.h"
#include "collector/sources/logs/ras.h"
#include "collector/sources/logs/stack_dumps.h"
#include "collector/sources/logs/text.h"
#include "collector/sources/logs/tracebacks.h"
#include "collector/sources/logs/watchdog.h"

namespace lockstep::logs {
namespace {

constexpr int64_t kSecondsToEndRun = 60;         // A rank's last words may be this late.
constexpr int64_t kSecondsOfOneHang = 3 * 3600;  // Its timeouts follow each other within this.

class FileReader {
 public:
  FileReader(const std::string& name, size_t& communicators)
      : name_(name), communicators_(communicators) {
    BeginRun(1);
  }

  void Read(std::string_view text, uint64_t number) {
    const uint32_t cues = FindCues(text);
    if (cues == kNcclCue && readers_->nccl.ReadCall(run(), text, number)) return;
    if (cues != 0 || IsAnyReading(number)) {
      if (cues != kNcclCue && (cues & kNcclCue) != 0) readers_->nccl.ReadCall(run(), text, number);
      ReadRecords(text, number, cues);
    } else if (run().locals_heard.size() < 2 && text.starts_with('[')) {
      NoteVoice(ParseVoice(text.substr(0, kHeadBytes), run().has_tee));
    }
    std::swap(before_[0], before_[1]);
    before_[0] = text.substr(0, kMaxTextBytes);
  }

  LogFile Finish() {
    EndRun();
    return std::move(file_);
  }

 private:
  static constexpr size_t kHeadBytes = 24;

  struct Readers {
    NcclReader nccl;
    WatchdogReader watchdog;
    TracebackReader tracebacks;
    LauncherReader launchers;
    RasReader ras;
    StackDumpReader stack_dumps;
  };

  Run& run() { return file_.runs.back(); }

  bool IsAnyReading(uint64_t number) const {
    return readers_->tracebacks.IsReading(number) || readers_->launchers.IsReading(number) ||
           readers_->ras.IsReading(number) || readers_->stack_dumps.IsReading(number) ||
           readers_->watchdog.awaits_frames();
  }

  void EndRun() {
    readers_->ras.Finish(run());
    if (!run().has_content) file_.runs.pop_back();
  }

  void BeginRun(uint64_t line) {
    const bool has_tee = !file_.runs.empty() && run().has_tee;
    if (readers_) EndRun();
    if (file_.runs.size() == kMaxRunsPerFile) {
      communicators_ -= file_.runs.front().communicators.size();
      file_.runs.pop_front();
      ++file_.runs_dropped;
    }
    file_.runs.emplace_back();
    run().file = name_;
    run().first_line = line;
    run().has_tee = has_tee;
    readers_.emplace(Readers{NcclReader(&communicators_)});
  }

  void NoteVoice(const Voice& voice) {
    if (voice.local && run().locals_heard.size() < 2) run().locals_heard.insert(*voice.local);
    run().has_tee |= voice.local && voice.rank;
    if (voice.task && voice.rank) {
      run().tasks_are_ranks |= voice.task == voice.rank && voice.rank > 0U;
      run().tasks_are_hosts |= voice.task != voice.rank;
    }
  }

  // Whether a launcher has already seen this line's process fail, or has ended it.
  bool IsFromEndedProcess(const Voice& voice, std::optional<Rank> rank) {
    constexpr size_t kLaunchersSearched = 256;
    const std::deque<Launcher>& launchers = run().launchers;
    for (size_t i = 0; i < std::min(launchers.size(), kLaunchersSearched); ++i) {
      const Launcher& launcher = launchers[launchers.size() - 1 - i];
      const Stamp& then = launcher.reaction.stamp;
      if (launcher.failed.empty() || (then && voice.stamp && *voice.stamp <= *then + 1)) continue;
      const bool is_other_host = launcher.label != voice.label;
      if (launcher.first_rank && rank ? *rank - *launcher.first_rank < launcher.CountWorkers()
          : is_other_host             ? false
          : rank && voice.label.empty()
              ? *rank < launcher.CountWorkers() && highest_rank_ < launcher.CountWorkers()
              : launchers.size() == 1) {
        return true;
      }
    }
    return false;
  }

  // One file can hold several runs, through restarts, requeues or loops.
  bool BeginsAnotherRun(const Line& line, uint32_t cues) {
    const std::string_view text = line.text;
    const Voice& voice = line.voice;
    if ((cues & kNcclCue) != 0 && readers_->nccl.BeginsAgain(run(), text)) return true;
    if ((cues & kLauncherCue) != 0 && Has(text, "Setting OMP_NUM_THREADS")) {
      const auto has_calls = [](const Communicator& each) { return each.calls_seen > 0; };
      return run().HasTrouble() || std::ranges::any_of(run().communicators, has_calls);
    }
    if (!run().HasTrouble()) return false;
    const Stamp& last = run().last_trouble;
    const bool is_timeout = (cues & kWatchdogCue) != 0 && AnnouncesTimeout(text);
    if (is_timeout && last && voice.stamp && *voice.stamp > *last + kSecondsOfOneHang) return true;
    if (is_timeout && voice.rank && last && voice.stamp &&
        *voice.stamp > *last + kSecondsToEndRun) {
      // The calls behind its first would have timed out by now, and no earlier one can.
      const auto known = run().accounts.find("rank " + std::to_string(*voice.rank));
      if (known != run().accounts.end() && known->second.waited && !known->second.waited->is_vague)
        return true;
    }
    std::optional<Rank> rank = voice.rank;
    if (Rank member = 0; !rank && is_timeout && Match(text, "[Rank {}]", member)) rank = member;
    const bool is_uncaught = voice.rank && text.substr(voice.body).starts_with(" Traceback (most");
    if (is_timeout || is_uncaught) return IsFromEndedProcess(voice, rank);
    // A launcher that has restarted its workers ends them again, under other pids.
    uint32_t pid = 0;
    return (cues & kLauncherCue) != 0 && voice.stamp && last && *voice.stamp > *last + 2 &&
           run().launchers.size() == 1 && !run().launchers.front().first_rank &&
           (Match(text, "Sending process {} closing", pid) || Has(text, "failed (exitcode")) &&
           readers_->launchers.HasEndedBefore(line);
  }

  void ReadRecords(std::string_view text, uint64_t number, uint32_t cues) {
    constexpr int kMaxGlued = 64;
    Voice outer;
    for (int count = 0; !text.empty(); ++count) {
      const size_t end = count < kMaxGlued ? FindGluedRecord(text) : text.npos;
      Line line{text.substr(0, end), number};
      line.voice = ParseVoice(line.text, run().has_tee);
      if (count == 0) outer = line.voice;
      line.voice.label = outer.label;
      line.voice.task = outer.task;
      ReadRecord(line, count == 0 && end == text.npos ? cues : FindCues(line.text));
      text.remove_prefix(line.text.size());
    }
  }

  void ReadRecord(const Line& line, uint32_t cues) {
    if (cues != 0 && BeginsAnotherRun(line, cues)) {
      BeginRun(line.number);
      highest_rank_ = 0;
    }
    NoteVoice(line.voice);
    highest_rank_ = std::max(highest_rank_, line.voice.rank.value_or(0));
    if (cues != 0) run().fingerprint = Mix(run().fingerprint, Trimmed(line.text));
    Readers& readers = *readers_;
    const uint64_t number = line.number;
    if (readers.watchdog.awaits_frames()) readers.watchdog.ReadFrame(line);
    if (((cues & kTracebackCue) != 0 || readers.tracebacks.IsReading(number)) &&
        readers.tracebacks.Read(run(), line)) {
      return;
    }
    if ((cues & kNcclCue) != 0) {
      readers.nccl.Read(run(), line);
    } else if ((cues & kWatchdogCue) != 0) {
      readers.watchdog.Read(run(), line);
    } else if ((cues & kFailureCue) != 0) {
      ReadFailureLine(run(), line);
    }
    if ((cues & kLauncherCue) != 0 || readers.launchers.IsReading(number))
      readers.launchers.Read(run(), line, readers.tracebacks);
    if ((cues & kRasCue) != 0 || readers.ras.IsReading(number)) readers.ras.Read(run(), line);
    if ((cues & kStackDumpCue) != 0 || readers.stack_dumps.IsReading(number))
      readers.stack_dumps.Read(run(), line, before_);
  }

  const std::string& name_;
  size_t& communicators_;
  LogFile file_;
  std::optional<Readers> readers_;
  Rank highest_rank_ = 0;
  std::array<std::string, 2> before_;
};

}  // namespace

LogFile ReadLog(ByteStream& stream, const std::string& name, size_t& communicators) {
  FileReader reader(name, communicators);
  ReadLines(stream, [&](std::string_view text, uint64_t number) { reader.Read(text, number); });
  return reader.Finish();
}

}  // namespace lockstep::logs
