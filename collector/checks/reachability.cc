#include "collector/checks/reachability.h"

#include <fmt/format.h>

#include <algorithm>
#include <string_view>
#include <unordered_map>

#include "collector/checks/advice.h"
#include "collector/checks/snapshot.h"
#include "collector/phrases.h"

namespace lockstep {
namespace {

// Counted from when the silence was first seen: a collector that was itself held up has not
// listened.
constexpr Micros kConfirmSilence = 6 * kSecond;

struct HostState {
  bool is_heard = false;
  Micros heard_at = 0;
  Ranks ranks;
};

std::string NameHosts(const std::set<std::string>& hosts) {
  constexpr size_t kMaxNamed = 4;
  const size_t named = std::min(hosts.size(), kMaxNamed);
  const auto end = std::next(hosts.begin(), static_cast<ptrdiff_t>(named));
  return fmt::format("{}{}", fmt::join(hosts.begin(), end, ", "),
                     end == hosts.end() ? "" : " and " + Count(hosts.size() - named, "more host"));
}

}  // namespace

void ReachabilityCheck::Run(Round& round) {
  // In files, silence may be a file's end.
  if (round.attempt.may_lack_processes || IsSnapshot(round.attempt)) return;
  if (round.now() - surveyed_at_ >= kSecond) {
    surveyed_at_ = round.now();
    if (!round.interrupted) Survey(round);
  }
  const auto is_blamed = [&](Rank rank) { return round.blamed.contains(rank); };
  if (finding_.count > 0 && (finding_.closed_at || std::ranges::none_of(lost_ranks_, is_blamed)))
    round.Claim("unreachable", finding_);
}

void ReachabilityCheck::Survey(const Round& round) {
  const auto is_silent = [&](const Process* process) {
    return process->joined() && process->IsSilent(round.now());
  };
  if (suspected_at_.empty() && std::ranges::none_of(round.attempt.processes, is_silent)) return;
  std::unordered_map<std::string_view, HostState> hosts;
  for (const Process* process : round.attempt.processes) {
    if (!process->joined() || process->end) continue;
    HostState& host = hosts[process->host];
    host.is_heard |= !is_silent(process);
    host.heard_at = std::max(host.heard_at, process->heard_at);
    if (process->rank) host.ranks.push_back(*process->rank);
  }
  std::erase_if(hosts, [](const auto& entry) { return entry.second.is_heard; });
  std::erase_if(suspected_at_, [&](const auto& entry) { return !hosts.contains(entry.first); });

  bool is_any_lost = false;
  for (const auto& [name, host] : hosts) {
    const auto suspected = suspected_at_.try_emplace(std::string(name), round.now()).first;
    if (round.now() - suspected->second < kConfirmSilence) continue;
    is_any_lost = true;
    if (finding_.count == 0 || finding_.closed_at) {
      lost_.clear();
      lost_ranks_.clear();
      finding_.closed_at.reset();
      finding_.began_at = host.heard_at;
      ++finding_.count;
    }
    if (lost_.emplace(name).second)
      lost_ranks_.insert(lost_ranks_.end(), host.ranks.begin(), host.ranks.end());
  }
  if (finding_.count == 0 || finding_.closed_at) return;
  lost_ranks_ = Sorted(std::move(lost_ranks_));
  const bool is_one = lost_.size() == 1;
  if (is_any_lost) {
    finding_.summary = fmt::format("{} {} unreachable: no records come from {}", NameHosts(lost_),
                                   is_one ? "is" : "are", NameRanks(lost_ranks_));
    finding_.advice = advice::kUnreachable;
    return;
  }
  finding_.closed_at = round.now();
  finding_.summary =
      fmt::format("{} {} unreachable for {}", NameHosts(lost_), is_one ? "was" : "were",
                  NameDuration(round.now() - finding_.began_at));
  finding_.advice.clear();
}

}  // namespace lockstep
