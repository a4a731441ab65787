#include "collector/session/abort_watch.h"

#include <algorithm>

namespace lockstep {
namespace {

constexpr Micros kLongestWaitForMembers = 2 * kSecond;
// Also lets a rank that has raised print its traceback.
constexpr Micros kWaitForStacks = 400 * kMillisecond;

}  // namespace

std::vector<uint32_t> AbortWatch::Step(LiveCollector& collector,
                                       const std::vector<Finding>& changes) {
  for (const Finding& finding : changes) {
    const uint32_t attempt = finding.attempt_serial;
    if (finding.ends_job && !finding.withdrawn) {
      if (!faults_.contains(attempt) && !collector.WantsAbort(attempt)) continue;
      Fault& fault = faults_.try_emplace(attempt, Fault{.seen_at = collector.now()}).first->second;
      fault.awaits_members[finding.id] = finding.awaits_members;
    } else if (faults_.contains(attempt)) {
      faults_[attempt].awaits_members.erase(finding.id);
    }
  }
  std::erase_if(faults_, [](const auto& entry) { return entry.second.awaits_members.empty(); });

  std::vector<uint32_t> due;
  for (auto& [attempt, fault] : faults_) {
    if (IsDue(collector, attempt, fault)) due.push_back(attempt);
  }
  for (const uint32_t attempt : due) faults_.erase(attempt);
  return due;
}

bool AbortWatch::IsDue(LiveCollector& collector, uint32_t attempt, Fault& fault) {
  const Micros now = collector.now();
  const bool awaits_members =
      std::ranges::any_of(fault.awaits_members, [](const auto& entry) { return entry.second; });
  if (!fault.stacks_asked_at &&
      (!awaits_members || now - fault.seen_at >= kLongestWaitForMembers)) {
    collector.RequestStacks(collector.engine().ProcessesOf(attempt));
    fault.stacks_asked_at = now;
  }
  return fault.stacks_asked_at &&
         now - *fault.stacks_asked_at >= kWaitForStacks + collector.engine().report_interval();
}

}  // namespace lockstep
