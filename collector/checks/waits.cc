#include "collector/checks/waits.h"

#include <fmt/core.h>

#include <algorithm>

#include "collector/checks/describe.h"
#include "collector/checks/snapshot.h"
#include "collector/checks/wait_text.h"
#include "collector/model/matching.h"
#include "collector/phrases.h"

namespace lockstep {
namespace {

using Certainty = WaitGraph::Certainty;
using Meeting = WaitGraph::Meeting;
using Wait = WaitGraph::Wait;

constexpr Micros kNoteAfter = 10 * kSecond;
constexpr Micros kWarnAfter = 300 * kSecond;
constexpr Micros kYoungestInCycle = 20 * kMillisecond;
constexpr Micros kYoungestInStall = kSecond;
// Long enough for a call that can finish alone to have done so.
constexpr Micros kConfirmLikelyCycle = 2 * kSecond;
// Time to hear of the death that may have made a call fail.
constexpr Micros kWaitForCauseOfFailure = 300 * kMillisecond;
// A backend starts its clock a moment before the call is recorded.
constexpr Micros kTimeoutSlack = 100 * kMillisecond;
// A survey costs a few microseconds per process, and may take a tenth of the collector's time.
constexpr Micros kSurveyIntervalPerProcess = 20;
constexpr size_t kMaxEpisodes = 256;

const Wait& LongestWait(const WaitGraph& graph, const WaitCause& cause) {
  return graph.LongestIn(cause.meetings.front());
}

bool IsExplained(const Round& round, const Meeting& meeting) {
  const Channel* channel = meeting.channel;
  if (round.broken_groups.contains(meeting.group)) return true;
  if (channel != nullptr && channel->divergence && round.drift_began.contains(channel) &&
      meeting.position >= channel->divergence->position) {
    return true;
  }
  const auto is_caught = [&](const Process* process) { return round.caught.contains(process); };
  return std::ranges::any_of(meeting.gone, is_caught) ||
         std::ranges::any_of(meeting.absent, is_caught, &WaitGraph::Absentee::process);
}

uint64_t KeyOf(const Meeting& meeting, WaitCause::Type type) {
  return Mix(Mix(Mix(meeting.group->serial, reinterpret_cast<uintptr_t>(meeting.channel)),
                 meeting.position),
             static_cast<uint64_t>(type));
}

uint64_t PlaceKey(const WaitGraph& graph, const WaitCause& cause) {
  const Wait& wait = LongestWait(graph, cause);
  const Site& site = wait.call != nullptr ? *wait.call->call.spec->site : *wait.join->stack.site;
  return Mix(Mix(site.place, wait.seat->group->serial), static_cast<uint64_t>(cause.type));
}

// Every member has said, after the cycle was first seen, that it still waits.
bool IsConfirmed(const Round& round, const WaitGraph& graph, const WaitCause& cause,
                 Micros seen_at) {
  return std::ranges::all_of(cause.cycle, [&](const WaitGraph::Edge& edge) {
    const Wait& wait = graph.waits[edge.wait];
    const bool long_enough = cause.certainty == Certainty::kSure || wait.age >= kConfirmLikelyCycle;
    return long_enough && (wait.process->heard_at > seen_at || round.is_last);
  });
}

bool HasCompletionData(const WaitGraph& graph, const WaitCause& cause) {
  return std::ranges::all_of(cause.cycle, [&](const WaitGraph::Edge& edge) {
    const Wait& wait = graph.waits[edge.wait];
    return wait.call == nullptr || wait.process->WouldSeeFinish(*wait.call) || wait.blocks != 0;
  });
}

bool HasTimedOut(const Round& round, const WaitGraph& graph, const WaitCause& cause) {
  return std::ranges::any_of(cause.held_up, [&](size_t meeting) {
    const Wait& wait = graph.LongestIn(meeting);
    const Micros timeout = wait.seat->group->timeout;
    if (timeout > 0 && wait.age + kTimeoutSlack >= timeout) return true;
    // A call may have a timeout of its own. It failed though the rank that it needs lives on.
    if (!wait.failed || cause.type != WaitCause::Type::kAbsent || !wait.process->failure_seen_at)
      return false;
    const Micros failed_at = *wait.process->failure_seen_at;
    const auto failed_too = [](const Process* gone) { return gone->failure_seen_at.has_value(); };
    const auto lives_on = [&](const WaitGraph::Absentee& absentee) {
      return absentee.process == nullptr || absentee.process->heard_at > failed_at + kTimeoutSlack;
    };
    return round.HasHeardOut(failed_at, kWaitForCauseOfFailure) &&
           std::ranges::all_of(graph.meetings[meeting].gone, failed_too) &&
           std::ranges::all_of(graph.meetings[cause.meetings.front()].absent, lives_on);
  });
}

// Such a rank may itself be waiting, in a call that is too young to count yet.
bool IsAbsenteeInCall(const Meeting& meeting) {
  return std::ranges::any_of(meeting.absent, [](const WaitGraph::Absentee& absentee) {
    const Process* process = absentee.process;
    return process != nullptr && !process->stopped && !process->pending.empty();
  });
}

std::vector<const Process*> ProcessesIn(const WaitGraph& graph, const WaitCause& cause) {
  std::vector<const Process*> processes;
  for (const size_t meeting : cause.held_up) {
    for (const size_t wait : graph.meetings[meeting].waits)
      processes.push_back(graph.waits[wait].process);
    for (const auto& absentee : graph.meetings[meeting].absent)
      processes.push_back(absentee.process);
  }
  std::erase(processes, nullptr);
  return processes;
}

}  // namespace

void WaitCheck::MarkVictims(Round& round) const {
  for (const Episode& episode : episodes_) {
    if (episode.finding.severity != Severity::kError || episode.finding.closed_at) continue;
    for (const Process* process : episode.caught) {
      if (process->IsGone() || process->failure_seen_at) round.caught.insert(process);
    }
  }
}

void WaitCheck::Run(Round& round) {
  if (IsSnapshot(round.attempt)) return CheckSnapshot(round);
  CloseFinished(round);
  const Micros interval =
      kSurveyIntervalPerProcess * static_cast<Micros>(round.attempt.processes.size());
  if (!round.interrupted && round.HasPassed(surveyed_at_, interval)) {
    surveyed_at_ = round.now();
    const Micros stall_after = round.settings.stall_after;
    Survey(round, kYoungestInCycle, true);
    Survey(round, stall_after > 0 ? std::min(kYoungestInStall, stall_after / 2) : kYoungestInStall,
           false);
    std::erase_if(sightings_,
                  [&](const auto& entry) { return entry.second.last_at != round.now(); });
  }
  for (size_t index = 0; index < episodes_.size(); ++index) {
    Finding finding = episodes_[index].finding;
    if (episodes_[index].folded) continue;
    if (finding.severity == Severity::kNote && !finding.closed_at &&
        (round.interrupted || round.is_last)) {
      finding.severity = Severity::kWarning;
      finding.details.emplace_back(round.interrupted ? "The job was interrupted during this wait."
                                                     : "The records end during this wait.");
    }
    if (finding.severity == Severity::kNote && finding.kind == Kind::kStalled) {
      finding.kind = Kind::kStraggler;
    }
    round.Claim(fmt::format("wait {}", index), std::move(finding));
  }
}

void WaitCheck::Survey(Round& round, Micros min_age, bool cycles) {
  const WaitGraph graph(round.attempt, round.now(), min_age);
  if (graph.meetings.empty()) return;
  const WaitCauses found =
      FindWaitCauses(graph, [&](const Meeting& meeting) { return IsExplained(round, meeting); });
  for (const WaitCause& cause : found.causes) {
    const bool is_cycle =
        cause.type == WaitCause::Type::kCycle && cause.certainty != Certainty::kPossible;
    if (is_cycle == cycles) Consider(round, graph, cause);
  }
  // A note on a wait has nothing to add once an error explains that wait.
  for (Episode& episode : episodes_) {
    if (episode.finding.severity == Severity::kError || episode.finding.closed_at) continue;
    for (const Wait& wait : graph.waits) {
      episode.folded |= wait.process == episode.process && found.explained[wait.meeting];
    }
  }
}

// A cause goes by the meeting in which it has shown for longest, which is put first.
uint64_t WaitCheck::Sight(const Round& round, const WaitGraph& graph, WaitCause& cause) {
  std::vector<uint64_t> keys;
  for (const size_t meeting : cause.meetings) {
    keys.push_back(KeyOf(graph.meetings[meeting], cause.type));
    const Sighting fresh{round.now(), graph.LongestIn(meeting).age};
    sightings_.try_emplace(keys.back(), fresh).first->second.last_at = round.now();
  }
  const auto first_at = [&](uint64_t key) { return sightings_.at(key).first_at; };
  // A cycle exists only since its last link does.
  if (cause.type == WaitCause::Type::kCycle) return *std::ranges::max_element(keys, {}, first_at);
  const auto oldest = std::ranges::min_element(keys, {}, first_at);
  std::swap(cause.meetings.front(), cause.meetings[oldest - keys.begin()]);
  return *oldest;
}

void WaitCheck::Consider(Round& round, const WaitGraph& graph, WaitCause cause) {
  const uint64_t key = Sight(round, graph, cause);
  const Sighting& sighting = sightings_.at(key);
  const Wait& wait = LongestWait(graph, cause);
  // A rank that has only just become the last link of a chain is not to blame for the whole wait.
  const Micros stall_after = round.settings.stall_after;
  const Micros before_sighting = IsAbsenteeInCall(graph.meetings[cause.meetings.front()])
                                     ? 0
                                     : std::min({sighting.first_age, 2 * kYoungestInStall,
                                                 stall_after > 0 ? stall_after / 2 : kNoteAfter});
  const Micros waited = std::min(wait.age, round.now() - sighting.first_at + before_sighting);
  // Ranks report one by one, so the wait may be over already. The waiter must say that it is not.
  if (wait.process->heard_at <= sighting.first_at && !wait.failed && !wait.process->end &&
      !round.is_last)
    return;

  const bool is_cycle =
      cause.type == WaitCause::Type::kCycle && cause.certainty != Certainty::kPossible;
  const bool timed_out = !is_cycle && HasTimedOut(round, graph, cause) &&
                         (cause.type == WaitCause::Type::kAbsent || waited >= wait.age / 2);
  Severity severity = Severity::kNote;
  if (timed_out || (stall_after > 0 && waited >= stall_after)) {
    severity = Severity::kError;
  } else if (is_cycle) {
    if (!IsConfirmed(round, graph, cause, sighting.first_at)) return;
    const bool proven = HasCompletionData(graph, cause);
    if (!proven && waited < kConfirmLikelyCycle) return;
    severity = proven ? Severity::kError : Severity::kWarning;
  } else if (waited >= kWarnAfter) {
    severity = Severity::kWarning;
  } else if (waited < kNoteAfter) {
    return;
  }

  auto known = std::ranges::find(episodes_, key, &Episode::sighting);
  // Ranks report the end of a wait one by one.
  if (known != episodes_.end() && known->finding.closed_at) return;
  if (known == episodes_.end()) {
    const auto [entry, added] =
        episode_by_place_.try_emplace(PlaceKey(graph, cause), episodes_.size());
    // An error stays on record as it was, so a later wait at its place gets a finding of its own.
    if (!added && episodes_[entry->second].finding.severity == Severity::kError) {
      if (!episodes_[entry->second].finding.closed_at) return;
      entry->second = episodes_.size();
    }
    if (entry->second == episodes_.size()) {
      if (episodes_.size() >= kMaxEpisodes && severity != Severity::kError) {
        episode_by_place_.erase(entry);
        return;
      }
      episodes_.push_back({.finding = {.count = 0}});
    }
    known = episodes_.begin() + entry->second;
    if (known->finding.count == 0 || known->finding.closed_at) ++known->finding.count;
    known->finding.severity = Severity::kNote;
    known->finding.began_at = round.now() - wait.age;
    known->sighting = key;
    known->waited = 0;
  }
  Episode& episode = *known;
  const bool has_risen = episode.waited == 0 || severity < episode.finding.severity;
  if (has_risen) episode.waited = timed_out ? wait.age : std::max<Micros>(waited, 1);
  Finding finding = TellWait(round.attempt, graph, cause, episode.waited);
  // Ranks that arrive or die after an error do not change who caused it, nor who waited.
  const bool is_error = episode.finding.severity == Severity::kError;
  if (!has_risen && ((is_error && finding.culprits != episode.finding.culprits) ||
                     finding.waiting.size() < episode.finding.waiting.size())) {
    return;
  }
  if (timed_out) finding.details.emplace_back("The wait has passed the job's own timeout.");
  finding.severity = std::min(severity, episode.finding.severity);
  finding.count = episode.finding.count;
  finding.began_at = episode.finding.began_at;
  episode.finding = std::move(finding);
  episode.folded = false;
  episode.process = wait.process;
  episode.sequence = wait.call != nullptr ? wait.call->sequence : 0;
  episode.joining = wait.call != nullptr ? nullptr : wait.seat;
  episode.entered_us = wait.process->now_us - wait.age;
  episode.place =
      Where(wait.call != nullptr ? *wait.call->call.spec->site : *wait.join->stack.site);
  episode.caught = ProcessesIn(graph, cause);
  if (episode.finding.severity != Severity::kError) return;
  for (Episode& other : episodes_) {
    const bool is_behind = std::ranges::count(episode.caught, other.process) > 0;
    other.folded |=
        is_behind && other.finding.severity != Severity::kError && !other.finding.closed_at;
  }
}

void WaitCheck::CloseFinished(const Round& round) {
  for (Episode& episode : episodes_) {
    Finding& finding = episode.finding;
    Process& process = *episode.process;
    if (finding.closed_at) continue;
    if (episode.joining != nullptr) {
      if (std::ranges::count(process.joins, episode.joining, &PendingJoin::seat) > 0) continue;
    } else if (const auto call = FindPending(process, episode.sequence);
               call != process.pending.end()) {
      if (call->observed || call->position >= call->track->channel->settled) continue;
    }
    finding.closed_at = round.now();

    const std::string lasted = NameDuration(process.now_us - episode.entered_us);
    if (finding.severity == Severity::kError) {
      finding.details.push_back(fmt::format("The wait ended after {}.", lasted));
      continue;
    }
    finding.summary = fmt::format(
        "{} waited {} at {}{}, then went on", NameRanks(finding.waiting), lasted, episode.place,
        finding.culprits.empty() ? "" : " for " + NameRanks(finding.culprits));
    finding.kind = Kind::kStraggler;
    finding.advice.clear();
  }
}

}  // namespace lockstep
