#include "collector/checks/reachability.h"

#include <algorithm>
#include <unordered_map>

#include "collector/checks/ending/ends.h"

namespace lockstep {
namespace {

constexpr Micros kSurveyInterval = 300 * kMillisecond;

}  // namespace

Diagnoses ReachabilityCheck::Run(const CheckInput& input) {
  // In files, silence may be a file's end.
  if (!input.attempt.may_lack_processes && input.now - surveyed_at_ >= kSurveyInterval) {
    surveyed_at_ = input.now;
    Survey(input);
  }
  if (outages_ == 0) return {};
  Diagnosis note(Kind::kUnreachable, Severity::kNote, Grounds::kThreshold, Layer::kAdvice, latest_);
  note.count = outages_;
  note.began_at = note.order = latest_.began_at;
  note.closed_at = latest_.ended_at;
  if (!note.closed_at) note.follows_blame_of_any = latest_.ranks;
  return {note};
}

void ReachabilityCheck::Survey(const CheckInput& input) {
  struct Host {
    bool is_heard = false;
    Micros heard_at = 0;
    Ranks ranks;
  };
  const std::vector<Process*>& processes = input.attempt.processes;
  const auto is_silent = [&](const Process* process) {
    return process->joined() && process->IsSilent(input.now);
  };
  std::unordered_map<std::string_view, Host> hosts;
  for (const Process* process : processes) {
    if (is_silent(process)) hosts.try_emplace(process->host);
  }
  if ((suspected_at_.empty() && hosts.empty()) || Ends(input).was_interrupted()) return;
  for (const Process* process : processes) {
    const auto entry = hosts.find(process->host);
    if (entry == hosts.end() || !process->joined() || process->end) continue;
    Host& host = entry->second;
    host.is_heard |= !is_silent(process);
    host.heard_at = std::max(host.heard_at, process->heard_at);
    if (process->rank) host.ranks.push_back(*process->rank);
  }
  std::erase_if(hosts, [](const auto& entry) { return entry.second.is_heard; });
  std::erase_if(suspected_at_, [&](const auto& entry) { return !hosts.contains(entry.first); });

  bool is_any_lost = false;
  for (const auto& [name, host] : hosts) {
    const auto suspected = suspected_at_.try_emplace(std::string(name), input.now).first;
    const bool may_be_unread = input.now - input.attempt.behind_at < thresholds::kSuspension &&
                               (latest_.ended_at || !latest_.hosts.contains(suspected->first));
    if (input.now - suspected->second < thresholds::kConfirmUnreachable || may_be_unread) continue;
    is_any_lost = true;
    if (outages_ == 0 || latest_.ended_at) {
      latest_ = {.began_at = host.heard_at};
      ++outages_;
    }
    if (latest_.hosts.emplace(name).second)
      latest_.ranks.insert(latest_.ranks.end(), host.ranks.begin(), host.ranks.end());
  }
  latest_.ranks = Sorted(std::move(latest_.ranks));
  if (!is_any_lost && outages_ > 0 && !latest_.ended_at) latest_.ended_at = input.now;
}

}  // namespace lockstep
