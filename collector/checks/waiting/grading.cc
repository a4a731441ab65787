#include "collector/checks/waiting/grading.h"

#include <algorithm>

#include "collector/checks/waiting/moments.h"

namespace lockstep {
namespace {

using Remark = Waiting::Remark;

// A call may have a timeout of its own. It failed, though the rank that it needs lives on.
bool FailedWhilePeerLives(const CheckInput& input, const WaitGraph& graph, const WaitCause& cause,
                          size_t node) {
  const Wait& wait = graph.LongestIn(node);
  if (!wait.failed || wait.member->IsGivenUp() || cause.type != WaitCause::Type::kAbsent ||
      !wait.process->failure_seen_at)
    return false;
  const Micros failed_at = *wait.process->failure_seen_at;
  const auto failed_too = [](const Process* gone) { return gone->failure_seen_at.has_value(); };
  const auto lives_on = [&](const WaitGraph::Absentee& absentee) {
    return absentee.process == nullptr ||
           absentee.process->heard_at > failed_at + thresholds::kTimeoutSlack;
  };
  return input.HasHeardOut(failed_at, thresholds::kWaitForCauseOfFailure) &&
         std::ranges::all_of(graph.nodes[node].gone, failed_too) &&
         std::ranges::all_of(graph.nodes[cause.nodes.front()].absent, lives_on);
}

std::optional<Grade> GradeDeadlock(const CheckInput& input, const WaitGraph& graph,
                                   const WaitCause& cause, Micros seen_at, Micros waited) {
  using enum WaitGraph::Certainty;
  bool is_known_unfinished = true;
  for (const WaitGraph::Edge& edge : cause.cycle) {
    // Every member must say, after the cycle was first seen, that it still waits.
    const Wait& wait = graph.waits[edge.wait];
    if ((cause.certainty != kSure && wait.age < thresholds::kConfirmCycle) ||
        (wait.process->heard_at <= seen_at && !input.is_last)) {
      return std::nullopt;
    }
    is_known_unfinished &= wait.call == nullptr || wait.blocks != 0 ||
                           wait.process->WouldSeeFinish(*wait.call) ||
                           (wait.call->observed && cause.certainty == kSure);
  }
  if (!is_known_unfinished || cause.certainty == kAssumed) {
    if (waited < thresholds::kConfirmCycle) return std::nullopt;
    return {{Severity::kWarning, Grounds::kInferred}};
  }
  return {{Severity::kError, cause.certainty == kSure          ? Grounds::kProved
                             : cause.certainty == kUnlessBrief ? Grounds::kThreshold
                                                               : Grounds::kInferred}};
}

// Ranks may sit in a destroy for as long as a peer takes over its last checkpoint, and for a while
// after a peer has left without one.
bool MayRightlyWaitToClose(const WaitGraph& graph, const WaitCause& cause, Micros waited) {
  using enum WaitCause::Type;
  const auto is_close = [&](size_t node) { return graph.nodes[node].type == Wait::Type::kClose; };
  return cause.type != kCycle && cause.type != kLiveGraph &&
         std::ranges::all_of(cause.held_up, is_close) &&
         (cause.type == kAbsent || cause.type == kUnknown || waited < thresholds::kCloseRetries);
}

// A wait lasted at least until the last time in its own snapshot. A receive may rightly wait for
// ever.
bool HadPassedLimit(const CheckInput& input, const WaitGraph& graph, const WaitCause& cause) {
  const Micros stall_after = input.settings.stall_after;
  return std::ranges::any_of(cause.held_up, [&](size_t index) {
    const WaitGraph::Node& node = graph.nodes[index];
    if (node.finished_on_some || (node.channel && node.channel->type == Channel::Type::kPair))
      return false;
    return std::ranges::any_of(node.waits, [&](size_t i) {
      const Wait& wait = graph.waits[i];
      return wait.failed || (node.group->timeout > 0 && wait.age >= node.group->timeout) ||
             (stall_after > 0 && wait.age >= stall_after && !IsOnPurpose(wait, input.settings));
    });
  });
}

}  // namespace

bool IsOnPurpose(const Wait& wait, const Settings& settings) {
  const auto is_named = [&](const std::string& site) { return wait.site().Passes(site); };
  if (std::ranges::any_of(settings.idle_sites, is_named)) return true;
  if (wait.call == nullptr || wait.failed) return false;
  const Channel& channel = *wait.call->sequence->channel;
  const Process::LastLaunch& last = wait.process->last_launch;
  return channel.type == Channel::Type::kPair &&
         wait.call->sequence == &channel.sequences[Channel::kReceiver] && wait.blocks != 0 &&
         last.launch > wait.call->launch && (wait.blocks & ThreadBit(last.thread)) == 0;
}

std::optional<Grade> GradeOverTime(const CheckInput& input, const WaitGraph& graph,
                                   const WaitCause& cause, Micros seen_at, Micros waited) {
  const std::optional<Grade> deadlock =
      cause.IsDeadlock() ? GradeDeadlock(input, graph, cause, seen_at, waited) : std::nullopt;
  if (deadlock && deadlock->grounds != Grounds::kInferred) return deadlock;

  const auto has_timed_out = [&](size_t node) {
    const auto timed_out = [&](size_t wait) { return graph.waits[wait].HasTimedOut(); };
    return std::ranges::any_of(graph.nodes[node].waits, timed_out) ||
           FailedWhilePeerLives(input, graph, cause, node);
  };
  const Wait& longest = graph.LongestIn(cause.nodes.front());
  const bool has_lasted = cause.type == WaitCause::Type::kAbsent || waited >= longest.age / 2;
  if (has_lasted && std::ranges::any_of(cause.held_up, has_timed_out))
    return {{Severity::kError, Grounds::kThreshold, Remark::kTimedOut}};
  const Micros stall_after = input.settings.stall_after;
  if (stall_after > 0 && waited >= stall_after && !MayRightlyWaitToClose(graph, cause, waited))
    return {{Severity::kError, Grounds::kThreshold}};
  if (cause.IsDeadlock()) return deadlock;
  if (waited >= thresholds::kWarnAfter) return {{Severity::kWarning, Grounds::kThreshold}};
  if (waited >= thresholds::kNoteAfter) return {{Severity::kNote, Grounds::kThreshold}};
  return std::nullopt;
}

std::vector<std::optional<Grade>> GradeAtOneMoment(const CheckInput& input, const WaitGraph& graph,
                                                   const std::vector<WaitCause>& causes) {
  // Any moment of a running job has some wait, so only those that say most are told.
  enum class Telling { kCulprit, kCycle, kUnknown, kUnfinished, kNothing };
  const auto telling_of = [&](const WaitCause& cause) {
    if (cause.type == WaitCause::Type::kCycle) {
      if (!cause.IsDeadlock()) return Telling::kNothing;
      return HistoryShowsBlocking(graph, cause) ? Telling::kCulprit : Telling::kCycle;
    }
    if (!CulpritsOf(graph, cause).empty()) return Telling::kCulprit;
    if (!graph.stale.empty()) return Telling::kNothing;
    return cause.type == WaitCause::Type::kUnknown ? Telling::kUnknown : Telling::kUnfinished;
  };
  std::vector<Telling> tellings;
  std::ranges::transform(causes, std::back_inserter(tellings), telling_of);
  std::vector<std::optional<Grade>> grades(causes.size());
  if (causes.empty()) return grades;
  const Telling best = std::ranges::min(tellings);
  const bool at_standstill =
      best == Telling::kCulprit && IsAtStandstill(input.attempt, graph, causes);
  for (size_t i = 0; i < causes.size(); ++i) {
    if (tellings[i] != best || best == Telling::kNothing) continue;
    const bool is_cycle = causes[i].type == WaitCause::Type::kCycle;
    // Snapshots that show the job moving on between them leave little to suspect.
    const bool is_usual = best == Telling::kUnfinished || (!is_cycle && !graph.stale.empty());
    if (HadPassedLimit(input, graph, causes[i])) {
      grades[i] = {Severity::kError, Grounds::kThreshold, Remark::kTimedOut};
    } else if (best == Telling::kCulprit && (is_cycle || at_standstill)) {
      grades[i] = {Severity::kError, Grounds::kInferred,
                   is_cycle ? Remark::kNone : Remark::kStandstill};
    } else {
      grades[i] = {is_usual ? Severity::kNote : Severity::kWarning, Grounds::kInferred,
                   Remark::kLengthUnknown};
    }
  }
  return grades;
}

}  // namespace lockstep
