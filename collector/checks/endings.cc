#include "collector/checks/endings.h"

#include <algorithm>
#include <map>

#include "collector/checks/ending/ends.h"
#include "collector/checks/ending/reported_ends.h"
#include "collector/model/frameworks.h"

namespace lockstep {
namespace {

// The bucket after those that the last backward() reduced: from a peer that has launched it, or
// else from this rank's previous backward().
Interned<CallSpec> FindUnreducedBucket(const Process& process, const std::optional<Need>& need) {
  if (need && need->call && need->call->spec().in_backward) return need->call->call.spec;
  const size_t reduced = process.exception->calls_in_last_backward;
  auto call = process.recent.rbegin();
  for (size_t passed = 0; passed < reduced && call != process.recent.rend(); ++call) {
    if (call->spec->in_backward) ++passed;
  }
  const auto in_backward = [](const RecentCall& each) { return each.spec->in_backward; };
  const auto last = std::find_if(call, process.recent.rend(), in_backward);
  if (last == process.recent.rend()) return {};
  // Steps with nothing between them run together, so the last bucket marks where one ends.
  const auto first = std::find_if(last + 1, process.recent.rend(), [&](const RecentCall& each) {
    return !each.spec->in_backward || each.spec->signature == last->spec->signature;
  });
  if (reduced >= static_cast<size_t>(first - last)) return {};
  return (first - 1 - reduced)->spec;
}

std::optional<Ending::Reducer> ReducerOf(const Process& process, const std::optional<Need>& need) {
  if (!process.exception) return std::nullopt;
  const ExceptionMeaning meaning = MeaningOf(process.exception->type, process.exception->message);
  const bool unused = meaning == ExceptionMeaning::kUnusedParameters;
  if (!unused && meaning != ExceptionMeaning::kGradientMarkedTwice) return std::nullopt;
  return {{unused, FindUnreducedBucket(process, need)}};
}

// A rank that reaches the end of its program too soon may have skipped a call on the way.
void ExplainLeaving(const Need& need, Ending& ending) {
  if (need.own == nullptr || need.own->next != need.position ||
      need.own->channel->type != Channel::Type::kCollective) {
    return;
  }
  const Side waiting{need.waiting, need.other};
  const Side left{ending.ranks, need.own};
  UnequalCalls calls = CompareSides(waiting, left, need.position);
  if (calls.kind() == Kind::kSkipped) {
    ending.skipped = std::move(calls);
  } else {
    ending.decision = DecisionToLeave(waiting, left, need.position);
  }
}

class EndFinder {
 public:
  explicit EndFinder(const CheckInput& input)
      : input_(input), attempt_(input.attempt), ends_(input), needs_(attempt_) {}

  Diagnoses Find() {
    for (const Process* process : attempt_.gone) {
      if (ends_.IsRank(*process)) Judge(*process);
    }
    for (const Group* group : attempt_.closing) JudgeClosings(*group);
    if (!undecided_ && !HasOutsideEnd() && ends_.CountOf(EndReason::kLostPeer) > 0 &&
        !BlameVanished()) {
      BlameFirstFailure();
    }
    Diagnoses found;
    const std::vector<uint64_t> victims =
        alike_.empty() ? std::vector<uint64_t>{} : VictimsIn(attempt_);
    for (const Alike& alike : alike_) {
      std::vector<uint64_t>& explained = found.emplace_back(Diagnose(alike)).explains.processes;
      explained.insert(explained.end(), victims.begin(), victims.end());
    }
    if (!undecided_) NoteInterruption(found);
    return found;
  }

 private:
  // Processes that left in one way.
  struct Alike {
    std::vector<const Process*> processes;
    std::optional<Need> need;
    Micros at = 0;
    Layer layer = Layer::kEvents;
    bool have_vanished = false;
    Severity severity = Severity::kError;
    Grounds grounds = Grounds::kProved;
  };

  bool HasOutsideEnd() const {
    return ends_.CountOf(EndReason::kCtrlC) + ends_.CountOf(EndReason::kKilled) > 0 ||
           ends_.was_interrupted() ||
           (ends_.CountOf(EndReason::kTornDown) > 0 &&
            ends_.first_reason() != EndReason::kLostPeer);
  }

  // False while more records could still change the verdict.
  bool IsRipe(Micros since, Micros grace) {
    const bool ripe = input_.HasHeardOut(since, grace);
    undecided_ |= !ripe;
    return ripe;
  }

  void Judge(const Process& process) {
    const EndReason reason = EndReasonOf(process);
    if (ends_.FollowsInterruption(process) || reason == EndReason::kCtrlC || IsVictim(process))
      return;
    const uint32_t lost_peers = ends_.CountOf(EndReason::kLostPeer);
    const bool brought_others_down =
        reason != EndReason::kCleanExit && ends_.CountOf(EndReason::kTornDown) + lost_peers > 0;
    if (!process.joined() && !HasFailedJob(process, reason)) return JudgeUnjoined(process, reason);
    const bool is_blamed_anyway = reason == EndReason::kException || reason == EndReason::kCrash ||
                                  brought_others_down ||
                                  (!process.joined() && reason != EndReason::kCleanExit);
    // Once one has been explained, its like need no search through the group.
    const uint64_t manner = MannerOfEnd(process);
    std::optional<Need> need;
    if (!by_manner_.contains(manner) || !is_blamed_anyway) need = needs_.Of(process);
    // Ranks that were all killed together leave calls unanswered too.
    const bool is_missed = need && (reason != EndReason::kKilled || IsAnyAlive(need->waiting));
    if (!is_blamed_anyway && !is_missed) {
      if (reason == EndReason::kKilled) IsRipe(process.gone_at(), thresholds::kWaitForCauseOfKill);
      return;
    }
    if (!IsRipe(process.gone_at(), GraceFor(process, reason))) return;
    const auto [entry, added] = by_manner_.try_emplace(manner, alike_.size());
    if (added) alike_.push_back({{}, std::move(need), process.gone_at()});
    alike_[entry->second].processes.push_back(&process);
  }

  // Of a process that ended before it joined.
  bool HasFailedJob(const Process& process, EndReason reason) const {
    const Process* launcher = process.parent;
    const bool launcher_failed = launcher != nullptr && launcher->IsGone() &&
                                 EndReasonOf(*launcher) != EndReason::kCleanExit;
    return ends_.CountOf(EndReason::kLostPeer) > 0 ||
           (reason != EndReason::kCleanExit &&
            (launcher_failed || ends_.CountOf(EndReason::kTornDown) > 0));
  }

  // It may have been a probe in a launch script, with the rank's own process still to come.
  void JudgeUnjoined(const Process& process, EndReason reason) {
    if (reason == EndReason::kCleanExit) return;
    std::optional<Need> need = needs_.Of(process);
    Micros waited = 0;
    for (const Rank rank : need ? need->waiting : Ranks{}) {
      const Process* peer = attempt_.ProcessOf(rank);
      if (peer == nullptr || peer->joins.empty()) continue;
      waited = peer->now_us - std::max(peer->joins.front().entered_us, peer->resumed_us);
      waited = std::min(waited, peer->heard_at - process.gone_at());
      break;
    }
    const Micros stall_after = input_.settings.stall_after;
    const bool is_overdue = stall_after > 0 && waited >= stall_after;
    const bool is_error = is_overdue || (input_.is_last && need && !ends_.interruption());
    if (!is_error && waited < thresholds::kNoteAfter) return;
    const auto [entry, added] =
        by_manner_.try_emplace(Mix(MannerOfEnd(process), is_error), alike_.size());
    if (added) {
      alike_.push_back({{},
                        std::move(need),
                        process.gone_at(),
                        is_error ? Layer::kEvents : Layer::kAdvice,
                        false,
                        is_error ? Severity::kError : Severity::kWarning,
                        is_overdue ? Grounds::kThreshold : Grounds::kInferred});
    }
    alike_[entry->second].processes.push_back(&process);
  }

  Micros GraceFor(const Process& process, EndReason reason) const {
    if (reason == EndReason::kException) return 0;
    if (reason != EndReason::kKilled) return thresholds::kWaitForPeersEnds;
    const bool launcher_is_ending = process.parent != nullptr && !process.parent->IsGone() &&
                                    ends_.CountOf(EndReason::kTornDown) > 0;
    return launcher_is_ending ? thresholds::kWaitForLauncher : thresholds::kWaitForCauseOfKill;
  }

  bool IsAnyAlive(const Ranks& ranks) const {
    return std::ranges::any_of(ranks, [&](Rank rank) {
      const Process* process = attempt_.ProcessOf(rank);
      return process != nullptr && process->joined() && !process->IsGone();
    });
  }

  // Ranks that restart inside their processes leave calls unmatched too, and then all go on.
  bool HasSuffered(const Need& need, const Member& closed) const {
    const Process& peer = *need.other->member->process;
    if (peer.IsGone()) return EndReasonOf(peer) != EndReason::kCleanExit;
    return !closed.superseded && Needs::IsStuckAt(*need.other, need.position) &&
           !peer.failure_seen_at;
  }

  // Destroying a group can block, so the process may never get as far as ending.
  void JudgeClosings(const Group& group) {
    const size_t first = alike_.size();
    for (const Member& member : group.members) {
      if (!member.closed || member.closed->aborted ||
          EndReasonOf(*member.process) != EndReason::kAlive ||
          ends_.FollowsInterruption(member.closed->seen_at, thresholds::kWaitForCauseOfKill)) {
        continue;
      }
      std::optional<Need> need = Needs::Of(member, false);
      // A `finally` block may be closing it, and the exception be still to come.
      if (!need || !HasSuffered(*need, member) ||
          !IsRipe(member.closed->seen_at, thresholds::kWaitForCauseOfKill))
        continue;
      if (alike_.size() == first) alike_.push_back({{}, std::move(need), member.closed->seen_at});
      alike_[first].processes.push_back(member.process);
    }
  }

  // A host that dies takes its senders with it. True if that is, or may yet prove to be, the cause.
  bool BlameVanished() {
    const auto victim = std::ranges::find(attempt_.gone, EndReason::kLostPeer,
                                          [](const Process* each) { return EndReasonOf(*each); });
    if (victim == attempt_.gone.end()) return false;
    Alike vanished{.layer = Layer::kLastResort, .have_vanished = true};
    for (const Process* process : attempt_.processes) {
      if (!process->joined() || process->IsGone() ||
          process->heard_at > (*victim)->gone_at() + thresholds::kWaitForPeersEnds)
        continue;
      if (!IsRipe(process->heard_at, process->longest_silence())) return true;
      vanished.processes.push_back(process);
    }
    if (vanished.processes.empty()) return false;
    vanished.need = needs_.Of(*vanished.processes.front());
    vanished.at = vanished.processes.front()->heard_at;
    alike_.push_back(std::move(vanished));
    return true;
  }

  // With no other cause in sight, those that failed first are the cause.
  void BlameFirstFailure() {
    Alike first{.layer = Layer::kLastResort};
    for (const Process* process : attempt_.gone) {
      if (!ends_.IsRank(*process) || EndReasonOf(*process) != EndReason::kLostPeer ||
          (!process->exception && process->end->exit_code == 0U)) {
        continue;
      }
      if (first.processes.empty()) {
        if (!IsRipe(process->gone_at(), thresholds::kWaitBeforeBlamingFailure)) return;
        first.need = needs_.Of(*process);
        first.at = process->gone_at();
      } else if (MannerOfEnd(*process) != MannerOfEnd(*first.processes.front()) ||
                 process->gone_at() > first.at + thresholds::kSimultaneousEnds) {
        continue;
      }
      first.processes.push_back(process);
    }
    if (!first.processes.empty()) alike_.push_back(std::move(first));
  }

  Ending EvidenceOf(const Alike& alike) const {
    const Process& process = *alike.processes.front();
    Ending ending{.first = ProcessRef(process),
                  .had_joined = process.joined(),
                  .has_vanished = alike.have_vanished,
                  .need = alike.need,
                  .reducer = ReducerOf(process, alike.need)};
    for (const Process* each : alike.processes) ending.ranks.push_back(each->rank.value_or(0));
    ending.ranks = Sorted(std::move(ending.ranks));
    if (process.IsGone()) ending.end.emplace(process);
    if (!process.recent.empty()) ending.last_call.emplace(process.recent.back());
    if (alike.layer == Layer::kLastResort) ending.unrecorded = attempt_.UnrecordedRanks();
    if (!alike.need || alike.have_vanished) return ending;
    for (const Member* member : process.members) {
      if (!member->closed || member->group->serial != alike.need->group.serial) continue;
      const Closing& closing = *member->closed;
      ending.closed_at = closing.stack;
      // A destroy can block, and then the exception never gets to end the process.
      if (!process.exception && !closing.handled_type.empty() &&
          MeaningOf(closing.handled_type, closing.handled_message) == ExceptionMeaning::kOwnError) {
        ending.end.emplace(process).exception = {closing.handled_type, closing.handled_message,
                                                 closing.handled_raised_at};
        ending.is_handled = true;
      }
    }
    if (!ending.is_handled && (!process.IsGone() || EndReasonOf(process) == EndReason::kCleanExit))
      ExplainLeaving(*alike.need, ending);
    return ending;
  }

  Diagnosis Diagnose(const Alike& alike) const {
    const Ending ending = EvidenceOf(alike);
    Diagnosis diagnosis(ending.skipped ? Kind::kSkipped : Kind::kExited, alike.severity,
                        alike.grounds, alike.layer, ending);
    diagnosis.id = alike.processes.front()->id;
    diagnosis.began_at = diagnosis.order = alike.at;
    if (ending.need) diagnosis.waiting = ending.need->waiting;
    if (ending.unrecorded.empty()) {
      diagnosis.culprits = ending.ranks;
    } else {
      diagnosis.waiting = United(diagnosis.waiting, ending.ranks);
    }
    for (const Process* process : alike.processes)
      diagnosis.explains.processes.push_back(process->id);
    if (ending.skipped) {
      diagnosis.explains.positions = {
          {alike.need->own->channel->id, ending.skipped->disputes.front().start}};
    }
    diagnosis.concerns.processes = diagnosis.explains.processes;
    diagnosis.follows_blame_of_all = ending.ranks;
    const Process& first = *alike.processes.front();
    const bool has_failed =
        alike.have_vanished || (first.IsGone() && EndReasonOf(first) != EndReason::kCleanExit);
    diagnosis.is_left_to_launcher = has_failed && IsLeftToLauncher(input_, first, alike.at);
    if (alike.layer == Layer::kLastResort) AddPeers(first, diagnosis.concerns);
    return diagnosis;
  }

  // Those whose trouble could have made it fail: the members of the groups that it was waiting in,
  // or of all its groups.
  void AddPeers(const Process& process, Parts& parts) const {
    std::set<const Group*> groups;
    for (const PendingCall& call : process.pending) groups.insert(call.sequence->member->group);
    for (const PendingJoin& join : process.joins) groups.insert(join.member->group);
    if (groups.empty()) {
      for (const Process* other : attempt_.processes) parts.processes.push_back(other->id);
    }
    for (const Group* group : groups) {
      for (const Member& member : group->members) {
        if (const Process* peer = attempt_.ProcessOf(member)) parts.processes.push_back(peer->id);
      }
    }
  }

  void NoteInterruption(Diagnoses& found) const {
    const bool interrupted = ends_.was_interrupted();
    const auto first = std::ranges::find_if(attempt_.gone, [&](const Process* process) {
      return process->joined() && (interrupted || IsFromOutside(EndReasonOf(*process)));
    });
    // One rank killed while the others run on is not an interruption, nor yet a fault.
    if (first == attempt_.gone.end() || (!interrupted && ends_.CountOf(EndReason::kAlive) > 0))
      return;
    const Process& process = **first;
    if (!input_.HasHeardOut(process.gone_at(), thresholds::kWaitForCauseOfKill)) return;
    const std::optional<Interruption>& interruption = ends_.interruption();
    const uint32_t own_signal = process.end ? process.end->signal.value_or(0) : 0;
    Diagnosis& note = found.emplace_back(
        Kind::kInterrupted, Severity::kNote, Grounds::kProved, Layer::kAdvice,
        JobInterrupted{interruption ? interruption->signal : own_signal,
                       !interruption && EndReasonOf(process) == EndReason::kTornDown});
    note.id = Mix(0, 0);
    note.began_at = process.gone_at();
    note.follows_any_error = true;
  }

  const CheckInput& input_;
  const Attempt& attempt_;
  const Ends ends_;
  const Needs needs_;
  std::vector<Alike> alike_;
  std::map<uint64_t, size_t> by_manner_;
  bool undecided_ = false;
};

}  // namespace

Diagnoses EndingsCheck::Run(const CheckInput& input) {
  if (input.attempt.testimony) return DiagnoseReportedEnds(input);
  if (input.attempt.gone.empty() && input.attempt.closing.empty()) return {};
  return EndFinder(input).Find();
}

}  // namespace lockstep
