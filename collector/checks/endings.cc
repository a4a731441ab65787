#include "collector/checks/endings.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "collector/checks/ending_text.h"
#include "collector/checks/fate.h"
#include "collector/checks/story_text.h"
#include "collector/phrases.h"

namespace lockstep {
namespace {

// Each process reports by itself, so an end's cause may be heard of after the end.
constexpr Micros kWaitForPeers = 120 * kMillisecond;
constexpr Micros kWaitForCause = kSecond;
// A launcher says that it was interrupted only once it has ended its ranks.
constexpr Micros kWaitForLauncher = 5 * kSecond;

class EndingCheck {
 public:
  explicit EndingCheck(Round& round)
      : round_(round),
        attempt_(round.attempt),
        needs_(attempt_),
        interruption_(FindInterruption(round.model, attempt_)) {
    for (const Process* process : attempt_.processes) {
      if (IsRank(*process)) ++fates_[FateOf(*process)];
    }
  }

  void Run() {
    for (const Process* process : attempt_.gone) {
      if (IsRank(*process) && !round_.caught.contains(process)) Judge(*process);
    }
    for (const Group* group : attempt_.closing) JudgeClosings(*group);
    if (endings_.empty() && round_.caught.empty() && !undecided_ && !HasOutsideEnd()) {
      BlameFailures();
    }
    for (const Ending& ending : endings_) Report(ending);
    if (!round_.has_error && round_.caught.empty() && !undecided_) NoteInterruption();
  }

 private:
  // Before it joins, a process counts only as one of several that a launcher numbered.
  bool IsRank(const Process& process) const {
    if (process.joined()) return true;
    if (process.IsLauncher() || !process.rank || attempt_.by_rank.size() < 2) return false;
    return std::ranges::none_of(attempt_.by_rank.at(*process.rank), [&](const Process* other) {
      return other != &process && !other->IsLauncher() && (other->joined() || !other->IsGone());
    });
  }

  uint32_t CountOf(Fate fate) const { return fates_.contains(fate) ? fates_.at(fate) : 0; }

  bool HasOutsideEnd() const {
    return CountOf(Fate::kCtrlC) + CountOf(Fate::kKilled) > 0 || round_.interrupted ||
           (CountOf(Fate::kTornDown) > 0 && !WasFirstToGo(Fate::kLostPeer));
  }

  bool WasFirstToGo(Fate fate) const {
    const auto first =
        std::ranges::find_if(attempt_.gone, [&](auto* each) { return IsRank(*each); });
    return first != attempt_.gone.end() && FateOf(**first) == fate;
  }

  bool FollowsInterruption(Micros gone_at, Micros slack) const {
    return interruption_ && interruption_->at <= gone_at + slack &&
           gone_at <= interruption_->at + kSignalLasts;
  }

  // False while more records could still change the verdict.
  bool IsRipe(Micros since, Micros grace) {
    const bool ripe = round_.HasHeardOut(since, grace);
    undecided_ |= !ripe;
    return ripe;
  }

  void Judge(const Process& process) {
    const Fate fate = FateOf(process);
    const bool own_fault = fate == Fate::kException || fate == Fate::kCrash;
    if (FollowsInterruption(process.gone_at(),
                            fate == Fate::kKilled ? kWaitForLauncher : kWaitForPeers) &&
        !(own_fault && IsNotice(interruption_->signal))) {
      round_.interrupted |= fate != Fate::kCleanExit || needs_.Of(process);
      return;
    }
    if (fate == Fate::kCtrlC || fate == Fate::kTornDown || fate == Fate::kLostPeer) return;
    if (process.LeftWithoutJoining() && CountOf(Fate::kLostPeer) == 0) return;
    const bool brought_others_down =
        fate != Fate::kCleanExit && CountOf(Fate::kTornDown) + CountOf(Fate::kLostPeer) > 0;
    // Once one has been explained, its like need no search through the group.
    const std::string how = NameEnd(process);
    const auto alike = by_how_.find(how);
    const bool is_blamed_anyway = own_fault || brought_others_down;
    std::optional<Need> need;
    if (alike == by_how_.end() || !is_blamed_anyway) need = needs_.Of(process);
    // Ranks that were all killed together leave calls unanswered too.
    const bool is_missed = need && (fate != Fate::kKilled || IsAnyAlive(need->waiting));
    if (!is_blamed_anyway && !is_missed) {
      if (fate == Fate::kKilled) IsRipe(process.gone_at(), kWaitForCause);
      return;
    }
    if (!IsRipe(process.gone_at(), GraceFor(process, fate))) return;
    const auto [entry, added] = by_how_.try_emplace(how, endings_.size());
    if (added) endings_.push_back({{}, std::move(need)});
    endings_[entry->second].processes.push_back(&process);
  }

  Micros GraceFor(const Process& process, Fate fate) const {
    if (fate == Fate::kException) return 0;
    if (fate != Fate::kKilled) return kWaitForPeers;
    const bool launcher_is_ending =
        process.parent != nullptr && !process.parent->IsGone() && CountOf(Fate::kTornDown) > 0;
    return launcher_is_ending ? kWaitForLauncher : kWaitForCause;
  }

  bool IsAnyAlive(const Ranks& ranks) const {
    return std::ranges::any_of(ranks, [&](Rank rank) {
      const auto found = attempt_.by_rank.find(rank);
      return found != attempt_.by_rank.end() &&
             std::ranges::any_of(found->second, [](auto* process) {
               return process->joined() && !process->IsGone();
             });
    });
  }

  // Destroying a group can block, so the process may never get as far as ending.
  void JudgeClosings(const Group& group) {
    std::optional<size_t> ending;
    for (const Seat& seat : group.seats) {
      if (!seat.closed || seat.closed->aborted || FateOf(*seat.process) != Fate::kAlive ||
          round_.caught.contains(seat.process) ||
          FollowsInterruption(seat.closed->seen_at, kWaitForCause)) {
        continue;
      }
      std::optional<Need> need = Needs::Of(seat, false);
      // A `finally` block may be closing it, and the exception be still to come.
      if (!need || !IsRipe(seat.closed->seen_at, kWaitForCause)) continue;
      if (!ending) {
        ending = endings_.size();
        endings_.push_back({{}, std::move(need), &seat});
      }
      endings_[*ending].processes.push_back(seat.process);
    }
  }

  // A host that dies takes its senders with it. True if that is, or may yet prove to be, the cause.
  bool BlameVanished() {
    const auto victim =
        std::ranges::find(attempt_.gone, Fate::kLostPeer, [](auto* each) { return FateOf(*each); });
    if (victim == attempt_.gone.end()) return false;
    Ending ending{.vanished = true};
    for (const Process* process : attempt_.processes) {
      if (!process->joined() || process->IsGone() ||
          process->heard_at > (*victim)->gone_at() + kWaitForPeers)
        continue;
      if (!IsRipe(process->heard_at, process->longest_silence())) return true;
      ending.processes.push_back(process);
    }
    if (ending.processes.empty()) return false;
    ending.need = needs_.Of(*ending.processes.front());
    endings_.push_back(std::move(ending));
    return true;
  }

  // With no other cause in sight, a failed call is the cause.
  void BlameFailures() {
    if (CountOf(Fate::kLostPeer) == 0 || BlameVanished()) return;
    for (const Process* process : attempt_.gone) {
      if (!IsRank(*process) || FateOf(*process) != Fate::kLostPeer) continue;
      if (!process->exception && process->end->exit_code == 0U) continue;
      // Longer than a heartbeat, which may show that the call timed out on a rank that lives on.
      if (!IsRipe(process->gone_at(), kWaitForCause * 3 / 2)) return;
      if (endings_.empty()) endings_.push_back({{}, needs_.Of(*process)});
      Ending& first = endings_.front();
      if (first.processes.empty() || NameEnd(*first.processes.front()) == NameEnd(*process)) {
        first.processes.push_back(process);
      }
    }
  }

  void Report(const Ending& ending) {
    Finding finding = TellEnding(ending);
    round_.caught.insert(ending.processes.begin(), ending.processes.end());
    if (const std::optional<uint64_t> start = DriftStart(finding)) {
      round_.drift_began[ending.need->own->channel] = *start;
    }
    if (std::ranges::all_of(finding.culprits,
                            [&](Rank rank) { return round_.blamed.contains(rank); })) {
      return;
    }
    round_.Claim(fmt::format("ending {}", ending.processes.front()->id), std::move(finding));
  }

  void NoteInterruption() {
    const auto first = std::ranges::find_if(attempt_.gone, [&](const Process* process) {
      const Fate fate = FateOf(*process);
      return process->joined() && (round_.interrupted || fate == Fate::kCtrlC ||
                                   fate == Fate::kKilled || fate == Fate::kTornDown);
    });
    // One rank killed while the others run on is not an interruption, nor yet a fault.
    if (first == attempt_.gone.end() || (!round_.interrupted && CountOf(Fate::kAlive) > 0)) return;
    const Process& process = **first;
    if (!round_.HasHeardOut(process.gone_at(), kWaitForCause)) return;
    round_.interrupted = true;
    Finding note{
        .kind = Kind::kInterrupted, .severity = Severity::kNote, .began_at = process.gone_at()};
    uint32_t signal = process.end ? process.end->signal.value_or(0) : 0;
    if (interruption_) signal = interruption_->signal;
    const bool by_launcher = !interruption_ && FateOf(process) == Fate::kTornDown;
    note.summary =
        fmt::format("the job was ended {}{}", by_launcher ? "by its launcher" : "from outside",
                    signal != 0 ? " with " + NameSignal(signal) : "");
    round_.Claim("interrupted", std::move(note));
  }

  Round& round_;
  const Attempt& attempt_;
  const Needs needs_;
  const std::optional<Interruption> interruption_;
  std::map<Fate, uint32_t> fates_;
  std::vector<Ending> endings_;
  std::map<std::string, size_t> by_how_;
  bool undecided_ = false;
};

// The calls of a group that all have closed, level with each other, are of no further use.
bool ReleaseIfDone(Group* group) {
  const auto is_level = [](const auto& entry) {
    return !entry.second.divergence && entry.second.settled == entry.second.furthest;
  };
  if (group->closed < group->seats.size() || !std::ranges::all_of(group->channels, is_level))
    return false;
  for (auto& [key, channel] : group->channels) {
    const auto differs = [](const auto& source) { return source.second.differs_at.has_value(); };
    if (std::ranges::any_of(channel.key_sources, differs)) continue;
    for (Track& track : channel.tracks) {
      track.first_kept = track.end_kept();
      track.kept.clear();
    }
  }
  return true;
}

}  // namespace

void CheckEndings(Round& round) {
  std::erase_if(round.attempt.closing, ReleaseIfDone);
  if (!round.attempt.gone.empty() || !round.attempt.closing.empty()) EndingCheck(round).Run();
}

}  // namespace lockstep
