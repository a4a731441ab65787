#include "collector/checks/snapshot.h"

#include <fmt/core.h>

#include <algorithm>

#include "collector/checks/round.h"
#include "collector/checks/snapshot_facts.h"
#include "collector/checks/snapshot_text.h"
#include "collector/checks/wait_text.h"

namespace lockstep {
namespace {

using Meeting = WaitGraph::Meeting;
using Wait = WaitGraph::Wait;

constexpr std::string_view kTimedOut = "The wait has passed its time limit.";
constexpr std::string_view kAtStandstill =
    "Every other rank waits behind this with more calls queued, and the dumps list only pending "
    "calls, as those of an aborted job do.";
constexpr std::string_view kUnproven =
    "Dumps do not say how long a wait has lasted. If the job hung, this is why; if it was running, "
    "this is only where it was.";

class SnapshotCheck {
 public:
  explicit SnapshotCheck(Round& round)
      : round_(round),
        graph_(round.attempt, round.now(), 0),
        facts_(round.attempt),
        behind_(graph_.meetings.size()) {
    for (size_t from = 0; from < graph_.meetings.size(); ++from) {
      for (const WaitGraph::Edge& edge : graph_.meetings[from].edges)
        behind_[edge.meeting].push_back(from);
    }
  }

  // Causes are taken from the surest down.
  void Run() {
    const auto is_over = [&](const Meeting& meeting) { return IsOver(meeting); };
    std::vector<WaitCause> cycles = FindWaitCauses(graph_, is_over).causes;
    std::erase_if(cycles, [](const WaitCause& cause) {
      return cause.type != WaitCause::Type::kCycle ||
             cause.certainty == WaitGraph::Certainty::kPossible;
    });
    for (const WaitCause& cycle : cycles) {
      if (IsCycleProven(graph_, cycle))
        Claim(TellWait(round_.attempt, graph_, cycle, 0), Severity::kError, "");
    }
    if (round_.has_error || ClaimCulprits()) return;
    if (!cycles.empty()) {
      return Judge(TellWait(round_.attempt, graph_, cycles.front(), 0), cycles.front().held_up,
                   Severity::kWarning);
    }
    if (ClaimLastCall() || !facts_.outdated.empty()) return;
    if (const auto unseen = Select([&](const Meeting& meeting) { return LacksDump(meeting); });
        !unseen.empty()) {
      const Holdup holdup{Holdup::Type::kUnseen, {}, WithAllBehind(unseen)};
      return Judge(TellHoldup(graph_, holdup), holdup.meetings, Severity::kWarning);
    }
    const auto entered = Select([&](const Meeting& meeting) {
      return meeting.edges.empty() && meeting.absent.empty() && meeting.unknown.empty() &&
             !meeting.finished_on_some;
    });
    if (entered.empty()) return;
    const Holdup holdup{Holdup::Type::kUnfinished, {}, WithAllBehind(entered)};
    Judge(TellHoldup(graph_, holdup), holdup.meetings, Severity::kNote);
  }

 private:
  const PendingCall& CallIn(const Meeting& meeting) const {
    return *graph_.waits[meeting.waits.front()].call;
  }

  bool IsCurrent(const Process* process) const { return !facts_.outdated.contains(process); }

  // Those in it had only not yet left, or not yet been seen to.
  bool IsOver(const Meeting& meeting) const {
    return facts_.IsFinishedElsewhere(CallIn(meeting)) ||
           std::ranges::none_of(meeting.waits,
                                [&](size_t wait) { return IsCurrent(graph_.waits[wait].process); });
  }

  bool LacksDump(const Meeting& meeting) const {
    return meeting.edges.empty() && std::ranges::any_of(meeting.unknown, [&](const Seat* seat) {
             return !meeting.channel->IsChecked() || seat->process == nullptr ||
                    seat->process->gaps > 0;
           });
  }

  template <typename Predicate>
  std::vector<size_t> Select(Predicate wanted) const {
    std::vector<size_t> selected;
    for (size_t i = 0; i < graph_.meetings.size(); ++i) {
      if (!IsOver(graph_.meetings[i]) && wanted(graph_.meetings[i])) selected.push_back(i);
    }
    return selected;
  }

  // The largest first, since it says most.
  std::vector<size_t> WithAllBehind(std::vector<size_t> meetings) const {
    std::ranges::stable_sort(meetings, std::greater{},
                             [&](size_t i) { return graph_.meetings[i].waits.size(); });
    std::vector<bool> taken(graph_.meetings.size());
    for (const size_t meeting : meetings) taken[meeting] = true;
    for (size_t next = 0; next < meetings.size(); ++next) {
      for (const size_t other : behind_[meetings[next]]) {
        if (!taken[other]) meetings.push_back(other);
        taken[other] = true;
      }
    }
    return meetings;
  }

  Holdup FindAbsent() const {
    Holdup holdup{Holdup::Type::kAbsent};
    std::unordered_set<const Process*> found;
    holdup.meetings = WithAllBehind(Select([&](const Meeting& meeting) {
      bool lacks_one = false;
      for (const WaitGraph::Absentee& absentee : meeting.absent) {
        if (!IsCurrent(absentee.process)) continue;
        if (found.insert(absentee.process).second) holdup.culprits.push_back(absentee.process);
        lacks_one = true;
      }
      return lacks_one;
    }));
    return holdup;
  }

  // A rank whose device has failed still lists as pending the calls that its peers have finished.
  // So does one that was dumped a moment before them, which matters only if they now wait for it.
  Holdup FindStuckDevices() const {
    Holdup holdup{Holdup::Type::kDevice};
    std::vector<size_t> meetings;
    for (size_t index = 0; index < graph_.meetings.size(); ++index) {
      const Meeting& meeting = graph_.meetings[index];
      const auto is_live = [&](size_t other) { return !IsOver(graph_.meetings[other]); };
      if (CallIn(meeting).stream == 0 || !facts_.IsFinishedElsewhere(CallIn(meeting)) ||
          std::ranges::none_of(behind_[index], is_live)) {
        continue;
      }
      const size_t before = holdup.culprits.size();
      for (const size_t wait : meeting.waits) {
        if (IsCurrent(graph_.waits[wait].process))
          holdup.culprits.push_back(graph_.waits[wait].process);
      }
      if (holdup.culprits.size() > before) meetings.push_back(index);
    }
    holdup.meetings = WithAllBehind(std::move(meetings));
    return holdup;
  }

  bool ClaimCulprits() {
    std::vector<Holdup> holdups{FindStuckDevices(), FindAbsent()};
    std::erase_if(holdups, [](const Holdup& holdup) { return holdup.culprits.empty(); });
    const bool at_standstill = !holdups.empty() && IsAtStandstill(holdups);
    for (const Holdup& holdup : holdups) {
      if (at_standstill) {
        Claim(TellHoldup(graph_, holdup), Severity::kError, kAtStandstill);
      } else {
        // Dumps that show the job moving on between them leave little to suspect.
        Judge(TellHoldup(graph_, holdup), holdup.meetings,
              facts_.outdated.empty() ? Severity::kWarning : Severity::kNote);
      }
    }
    return !holdups.empty();
  }

  // The nearest that dumps without times come to proving a hang: they are of the kind that an abort
  // writes, they agree with each other, and the wait has spread from a few ranks to all the others.
  bool IsAtStandstill(const std::vector<Holdup>& holdups) const {
    const std::vector<Process*>& processes = round_.attempt.processes;
    if (processes.front()->identity.source != kAbortDumpSource || !facts_.outdated.empty())
      return false;
    std::unordered_set<const Process*> culprits;
    std::vector<size_t> causes = Select([&](const Meeting& meeting) { return LacksDump(meeting); });
    for (const Holdup& holdup : holdups) {
      culprits.insert(holdup.culprits.begin(), holdup.culprits.end());
      causes.insert(causes.end(), holdup.meetings.begin(), holdup.meetings.end());
    }
    std::unordered_set<const Process*> held;
    std::unordered_set<const Process*> held_directly;
    for (const size_t index : WithAllBehind(std::move(causes))) {
      const Meeting& meeting = graph_.meetings[index];
      const bool is_direct = !meeting.absent.empty() ||
                             std::ranges::any_of(meeting.edges, [&](const WaitGraph::Edge& edge) {
                               return culprits.contains(edge.member->process);
                             });
      for (const size_t wait : meeting.waits) {
        const Process* process = graph_.waits[wait].process;
        if (culprits.contains(process) || process->pending.size() < 2) continue;
        held.insert(process);
        if (is_direct) held_directly.insert(process);
      }
    }
    const auto is_accounted_for = [&](const Process* process) {
      return held.contains(process) || culprits.contains(process) || process->gaps > 0;
    };
    return held.size() > std::max(2 * culprits.size(), held_directly.size()) &&
           std::ranges::all_of(processes, is_accounted_for);
  }

  // Gloo once recorded a call that timed out as it did one that finished.
  bool ClaimLastCall() {
    for (const Group& group : round_.attempt.groups) {
      for (const auto& [key, channel] : group.channels) {
        const auto found = facts_.leaders.find(&channel);
        if (group.backend != Backend::kGloo || found == facts_.leaders.end()) continue;
        const Track* leader = found->second.first;
        if (leader == nullptr || leader->At(leader->next - 1) == nullptr) continue;
        std::vector<const Track*> behind;
        const bool all_end_here = std::ranges::all_of(channel.tracks, [&](const Track& track) {
          if (!track.IsKnown()) return true;
          const Process& process = *track.seat->process;
          if (track.next + 1 == leader->next && !IsCurrent(&process)) behind.push_back(&track);
          const bool ends_here = track.next == leader->next && !process.recent.empty() &&
                                 process.recent.back().track == &track;
          return process.pending.empty() && (ends_here || track.next + 1 == leader->next);
        });
        if (!all_end_here || behind.empty()) continue;
        Finding finding = TellLastCall(*leader, behind);
        finding.began_at = round_.now();
        Claim(std::move(finding), Severity::kWarning, "");
        return true;
      }
    }
    return false;
  }

  // A wait lasted at least until the last time in its own dump. A receive may rightly wait for
  // ever.
  bool HasTimedOut(const std::vector<size_t>& meetings) const {
    const Micros stall_after = round_.settings.stall_after;
    return std::ranges::any_of(meetings, [&](size_t index) {
      const Meeting& meeting = graph_.meetings[index];
      if (IsOver(meeting) || meeting.channel->type != Channel::Type::kCollective) return false;
      return std::ranges::any_of(meeting.waits, [&](size_t i) {
        const Wait& wait = graph_.waits[i];
        return wait.failed || (meeting.group->timeout > 0 && wait.age >= meeting.group->timeout) ||
               (stall_after > 0 && wait.age >= stall_after);
      });
    });
  }

  void Judge(Finding finding, const std::vector<size_t>& meetings, Severity unproven) {
    const bool timed_out = HasTimedOut(meetings);
    Claim(std::move(finding), timed_out ? Severity::kError : unproven,
          timed_out ? kTimedOut : kUnproven);
  }

  void Claim(Finding finding, Severity severity, std::string_view grounds) {
    finding.severity = severity;
    if (finding.began_at == 0) finding.began_at = round_.now();
    if (!grounds.empty()) finding.details.emplace_back(grounds);
    round_.Claim(fmt::format("snapshot {}", round_.claims.size()), std::move(finding));
  }

  Round& round_;
  const WaitGraph graph_;
  const SnapshotFacts facts_;
  std::vector<std::vector<size_t>> behind_;  // By meeting: those that wait for it.
};

}  // namespace

bool IsSnapshot(const Attempt& attempt) {
  if (attempt.processes.empty()) return false;
  const std::string& source = attempt.processes.front()->identity.source;
  return source == kDumpSource || source == kAbortDumpSource;
}

void CheckSnapshot(Round& round) {
  // A stream from elsewhere may call itself a dump, but only those of an import have no joins.
  const auto joins = [](const Process* process) {
    return !process->joins.empty() || !process->rank;
  };
  if (!round.is_last || round.has_error || std::ranges::any_of(round.attempt.processes, joins))
    return;
  SnapshotCheck(round).Run();
}

}  // namespace lockstep
