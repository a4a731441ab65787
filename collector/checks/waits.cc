#include "collector/checks/waits.h"

#include <algorithm>

#include "collector/checks/ending/ends.h"
#include "collector/checks/waiting/failed_waits.h"
#include "collector/model/observation.h"

namespace lockstep {
namespace {

constexpr size_t kMaxLongWaits = 256;

Waiting& WaitingIn(Diagnosis& diagnosis) { return std::any_cast<Waiting&>(diagnosis.evidence); }

size_t CountStacks(Diagnosis& diagnosis) {
  const auto count = [](const std::vector<Location>& locations) {
    return std::ranges::count_if(locations, [](const Location& location) {
      return location.main_thread || location.stopped;
    });
  };
  const auto& cause = WaitingIn(diagnosis).cause;
  if (const auto* absent = std::get_if<Waiting::Absent>(&cause)) return count(absent->locations);
  const auto* cycle = std::get_if<Waiting::Cycle>(&cause);
  return cycle == nullptr ? 0 : count(cycle->locations);
}

// Ranks that were watched show how long they have waited, and whether those that they wait for get
// anywhere. False if the wait is only that of a running job.
bool GradeByWatching(const Attempt& attempt, const WaitGraph& graph, const WaitCause& cause,
                     Diagnosis& diagnosis) {
  const Wait* wait = &graph.LongestIn(cause.nodes.front());
  if (!wait->process->watch) return true;
  // A cycle exists only since its last link does.
  for (const WaitGraph::Edge& edge : cause.cycle) {
    if (graph.waits[edge.wait].age < wait->age) wait = &graph.waits[edge.wait];
  }
  if (!wait->process->watch || !wait->process->watch->WasHeldFor(wait->age)) return false;
  // The check on stacks tells of ranks that have ended, or were never started.
  const auto is_gone = [&](const Member* member) {
    const Process* process = attempt.ProcessOf(*member);
    const uint32_t launched = wait->process->watch->launched;
    return process != nullptr ? process->watch && process->watch->has_ended
                              : launched > 0 && attempt.processes.size() >= launched;
  };
  const std::vector<const Member*>& unknown = graph.nodes[cause.nodes.front()].unknown;
  if (cause.type == WaitCause::Type::kUnknown && std::ranges::all_of(unknown, is_gone))
    return false;
  Waiting& waiting = WaitingIn(diagnosis);
  waiting.was_watched = true;
  waiting.waited = wait->age;
  waiting.remark = Waiting::Remark::kNone;
  if (diagnosis.severity == Severity::kError) return true;
  const auto advances = [&](Rank rank) {
    const Process* process = attempt.ProcessOf(rank);
    return process != nullptr && process->watch && process->watch->motion == Motion::kAdvances;
  };
  const bool is_slow =
      !diagnosis.culprits.empty() && std::ranges::all_of(diagnosis.culprits, advances);
  const Micros limit = is_slow                 ? thresholds::kWarnAfter
                       : wait->call != nullptr ? thresholds::kWarnAfterWatching
                                               : 0;
  diagnosis.severity = wait->age >= limit ? Severity::kWarning : Severity::kNote;
  if (wait->age < limit && diagnosis.kind == Kind::kStalled) diagnosis.kind = Kind::kStraggler;
  return true;
}

Diagnoses DiagnoseOneMoment(const CheckInput& input) {
  const WaitGraph graph(input.attempt, input.now, 0);
  std::vector<WaitCause> causes = FindWaitCauses(graph);
  const std::vector<std::optional<Grade>> grades = GradeAtOneMoment(input, graph, causes);
  Diagnoses found;
  for (size_t i = 0; i < causes.size(); ++i) {
    if (!grades[i]) continue;
    // The largest first, since it says most.
    if (causes[i].type != WaitCause::Type::kCycle) {
      std::ranges::stable_sort(causes[i].nodes, std::greater{},
                               [&](size_t node) { return graph.nodes[node].waits.size(); });
    }
    Diagnosis& diagnosis = found.emplace_back(
        DiagnoseWait(input.attempt, graph, causes[i], grades[i]->severity, grades[i]->grounds));
    WaitingIn(diagnosis).remark = grades[i]->remark;
    const Wait& wait = graph.FirstIn(causes[i].nodes.front());
    diagnosis.id = i;
    diagnosis.began_at = wait.process->started_unix_us + wait.process->now_us - wait.age;
    // Beside a fault, the other waits of a moment cannot be told from its consequences.
    diagnosis.follows_any_error = diagnosis.severity != Severity::kError;
    if (!GradeByWatching(input.attempt, graph, causes[i], diagnosis)) found.pop_back();
  }
  return found;
}

// Such a rank may itself be waiting, in a call that is too young to count yet.
bool IsAbsenteeInCall(const WaitGraph::Node& node) {
  return std::ranges::any_of(node.absent, [](const WaitGraph::Absentee& absentee) {
    const Process* process = absentee.process;
    return process != nullptr && !process->stopped && !process->pending.empty() &&
           !absentee.on_device;
  });
}

// Leaves in front the nodes in which somebody waits against its will. False if there are none.
bool SetAsideIdleNodes(const WaitGraph& graph, const Settings& settings, WaitCause& cause) {
  const auto is_idle = [&](size_t node) {
    return std::ranges::all_of(graph.nodes[node].waits, [&](size_t wait) {
      return IsOnPurpose(graph.waits[wait], settings);
    });
  };
  if (cause.IsDeadlock() || std::ranges::none_of(cause.nodes, is_idle)) return true;
  if (std::ranges::all_of(cause.held_up, is_idle)) return false;
  if (cause.type != WaitCause::Type::kCycle && !std::ranges::all_of(cause.nodes, is_idle))
    std::erase_if(cause.nodes, is_idle);
  return true;
}

}  // namespace

bool WaitsCheck::LongWait::IsOver() const {
  if (type == Wait::Type::kJoin)
    return std::ranges::count(process->joins, member, &PendingJoin::member) == 0;
  if (type == Wait::Type::kClose) return std::ranges::count(process->closings, member) == 0;
  const PendingCall* call = process->FindPending(call_id);
  return call == nullptr || (!call->observed && IsPresumedFinished(*process, *call));
}

Diagnoses WaitsCheck::Run(const CheckInput& input) {
  awaited_.clear();
  if (const JobTestimony* testimony = input.attempt.testimony.get()) {
    Diagnoses found = testimony->has_records ? DiagnoseOneMoment(input) : Diagnoses{};
    if (std::optional<Diagnosis> told = DiagnoseFailedWaits(input.attempt)) {
      told->id = UINT64_MAX;
      found.push_back(std::move(*told));
    }
    return found;
  }
  if (input.attempt.has_snapshots) return DiagnoseOneMoment(input);
  for (LongWait& wait : long_waits_) {
    if (wait.diagnosis.closed_at || !wait.IsOver()) continue;
    wait.diagnosis.closed_at = input.now;
    WaitingIn(wait.diagnosis).lasted = wait.process->now_us - wait.entered_us;
    if (wait.diagnosis.severity != Severity::kError) wait.diagnosis.kind = Kind::kStraggler;
  }
  const bool interrupted = Ends(input).was_interrupted();
  oldest_wait_ = std::max(oldest_wait_, input.attempt.oldest_wait);
  if (!interrupted && input.HasPassed(surveyed_at_, survey_interval_)) {
    surveyed_at_ = input.now;
    survey_interval_ = thresholds::kSurveyIntervalPerProcess * std::ssize(input.attempt.processes);
    Survey(input);
    std::erase_if(watched_, [&](const auto& entry) { return entry.second.last_at != input.now; });
  }

  Diagnoses found;
  for (const LongWait& wait : long_waits_) {
    Diagnosis& diagnosis = found.emplace_back(wait.diagnosis);
    if (diagnosis.severity != Severity::kNote || diagnosis.closed_at) continue;
    if (interrupted || input.is_last) {
      diagnosis.severity = Severity::kWarning;
      diagnosis.grounds = Grounds::kInferred;
      WaitingIn(diagnosis).remark =
          interrupted ? Waiting::Remark::kInterrupted : Waiting::Remark::kRecordsEnd;
    } else if (diagnosis.kind == Kind::kStalled) {
      diagnosis.kind = Kind::kStraggler;
    }
  }
  return found;
}

void WaitsCheck::Survey(const CheckInput& input) {
  const Micros stall_after = input.settings.stall_after;
  // Where ranks report seldom, many are always in the middle of a call.
  const Micros age_in_cycle = std::clamp(
      input.report_interval / 3, thresholds::kShortestWaitInCycle, thresholds::kStandstillInCycle);
  const Micros age_otherwise =
      std::min(thresholds::kShortestWait, stall_after > 0 ? stall_after / 2 : INT64_MAX);
  bool has_found_waits = false;
  // True if it has dealt with every kind of cause.
  const auto survey = [&](Micros min_age, bool deadlocks) {
    if (oldest_wait_ < min_age) return false;
    const WaitGraph graph(input.attempt, input.now, min_age);
    survey_interval_ += thresholds::kSurveyIntervalPerWait * std::ssize(graph.waits);
    if (graph.nodes.empty()) return false;
    has_found_waits = true;
    // A large job that stands still would give the same graph again.
    const bool serves_both = deadlocks && input.report_interval > 0 &&
                             std::ranges::min(graph.waits, {}, &Wait::age).age >= age_otherwise;
    for (WaitCause& cause : FindWaitCauses(graph)) {
      if ((serves_both || cause.IsDeadlock() == deadlocks) &&
          SetAsideIdleNodes(graph, input.settings, cause))
        Consider(input, graph, std::move(cause));
    }
    return serves_both;
  };
  if (!survey(age_in_cycle, true)) survey(age_otherwise, false);
  if (!has_found_waits) oldest_wait_ = -1;
}

// A cause goes by the node in which it has shown for longest, which is put first.
uint64_t WaitsCheck::Watch(const CheckInput& input, const WaitGraph& graph, WaitCause& cause) {
  std::vector<uint64_t> keys;
  for (const size_t index : cause.nodes) {
    const WaitGraph::Node& node = graph.nodes[index];
    const uint64_t place = node.channel != nullptr ? node.channel->id : node.group->serial;
    keys.push_back(Mix(Mix(Mix(static_cast<uint64_t>(node.type), place), node.position),
                       static_cast<uint64_t>(cause.type)));
    const Watched fresh{input.now, graph.LongestIn(index).age};
    watched_.try_emplace(keys.back(), fresh).first->second.last_at = input.now;
  }
  const auto first_at = [&](uint64_t key) { return watched_.at(key).first_at; };
  // A cycle exists only since its last link does.
  if (cause.type == WaitCause::Type::kCycle) return *std::ranges::max_element(keys, {}, first_at);
  const auto oldest = std::ranges::min_element(keys, {}, first_at);
  std::swap(cause.nodes.front(), cause.nodes[oldest - keys.begin()]);
  return *oldest;
}

// The long wait that a new one at this site continues, or the index for a new one.
std::optional<size_t> WaitsCheck::SlotFor(const Wait& wait, WaitCause::Type type,
                                          Severity severity) {
  const uint64_t site =
      Mix(Mix(wait.site().path, wait.member->group->serial), static_cast<uint64_t>(type));
  if (const auto known = by_site_.find(site); known != by_site_.end()) {
    // An error stays on record as it was, so a later wait at its site gets a finding of its own.
    const Diagnosis& earlier = long_waits_[known->second].diagnosis;
    if (earlier.severity != Severity::kError) return known->second;
    if (!earlier.closed_at) return std::nullopt;
  }
  if (long_waits_.size() >= kMaxLongWaits && severity != Severity::kError) return std::nullopt;
  return by_site_[site] = long_waits_.size();
}

void WaitsCheck::Consider(const CheckInput& input, const WaitGraph& graph, WaitCause cause) {
  const uint64_t key = Watch(input, graph, cause);
  Watched& watched = watched_.at(key);
  const Wait& wait = graph.LongestIn(cause.nodes.front());
  if (cause.IsDeadlock() && watched.first_at == input.now && input.report_interval > 0) {
    awaited_.push_back(wait.process->id);
    for (const WaitGraph::Edge& edge : cause.cycle)
      awaited_.push_back(graph.waits[edge.wait].process->id);
  }
  // Ranks report one by one, so the wait may be over already. The waiter must say that it is not.
  if (wait.process->heard_at <= watched.first_at && !wait.failed && !wait.process->end &&
      !input.is_last)
    return;
  // A rank that has only just become the last link of a chain is not to blame for the whole wait.
  const Micros stall_after = input.settings.stall_after;
  const Micros before_watching = IsAbsenteeInCall(graph.nodes[cause.nodes.front()])
                                     ? 0
                                     : std::min({watched.first_age, 2 * thresholds::kShortestWait,
                                                 stall_after > 0 ? stall_after / 2 : INT64_MAX});
  Micros unwilling = 0;
  for (const size_t node : IsOnPurpose(wait, input.settings) ? cause.held_up : cause.nodes) {
    if (const Wait& each = graph.LongestIn(node); !IsOnPurpose(each, input.settings))
      unwilling = std::max(unwilling, each.age);
  }
  const Micros waited = std::min({wait.age, cause.IsDeadlock() ? wait.age : unwilling,
                                  input.now - watched.first_at + before_watching});
  std::optional<Grade> grade = GradeOverTime(input, graph, cause, watched.first_at, waited);
  if (!grade) return;

  const bool goes_on = watched.long_wait && long_waits_[*watched.long_wait].watched == key;
  if (!goes_on) watched.long_wait = SlotFor(wait, cause.type, grade->severity);
  if (!watched.long_wait) return;
  const size_t index = *watched.long_wait;
  Diagnosis* before = index < long_waits_.size() ? &long_waits_[index].diagnosis : nullptr;
  // Ranks report the end of a wait one by one.
  if (goes_on && before->closed_at) return;
  const bool has_risen = !goes_on || grade->severity < before->severity;
  if (!has_risen) {
    const bool is_as_severe = grade->severity == before->severity;
    before->grounds = is_as_severe ? std::max(before->grounds, grade->grounds) : before->grounds;
    grade = {before->severity, before->grounds, WaitingIn(*before).remark};
  }
  Diagnosis diagnosis = DiagnoseWait(input.attempt, graph, cause, grade->severity, grade->grounds);
  // Ranks that arrive or die after an error do not change who caused it, nor who waited.
  if (!has_risen &&
      ((grade->severity == Severity::kError && diagnosis.culprits != before->culprits) ||
       diagnosis.waiting.size() < before->waiting.size())) {
    return;
  }
  // A rank that runs is somewhere else in each sample, and between samples it has no stack.
  if (!has_risen && diagnosis.waiting == before->waiting &&
      diagnosis.culprits == before->culprits && CountStacks(diagnosis) <= CountStacks(*before)) {
    return;
  }
  Waiting& evidence = WaitingIn(diagnosis);
  evidence.remark = grade->remark;
  evidence.waited = !has_risen                                    ? WaitingIn(*before).waited
                    : grade->remark == Waiting::Remark::kTimedOut ? wait.age
                                                                  : waited;
  diagnosis.id = index;
  diagnosis.order = has_risen ? input.now : before->order;
  diagnosis.began_at = goes_on ? before->began_at : input.now - wait.age;
  diagnosis.count = before == nullptr ? 1 : before->count + (before->closed_at ? 1 : 0);
  LongWait updated{std::move(diagnosis),
                   key,
                   wait.process,
                   wait.type,
                   wait.call != nullptr ? wait.call->call_id : 0,
                   wait.member,
                   wait.process->now_us - wait.age};
  if (before == nullptr) {
    long_waits_.push_back(std::move(updated));
  } else {
    long_waits_[index] = std::move(updated);
  }
}

}  // namespace lockstep
