#include "viewer/console/serving/rank_states.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "collector/checks/waiting/wait_graph.h"

namespace lockstep::console {
namespace {

using Entry = RankStates::Entry;

wire::RankState StateOf(const Process& process, Micros now) {
  if (process.exception) return wire::DIED;
  if (process.end) return process.end->exit_code == 0U ? wire::ENDED : wire::DIED;
  if (process.IsSilent(now)) return wire::UNREACHABLE;
  return process.stopped ? wire::STOPPED : wire::RUNNING;
}

std::vector<Entry> ListRanks(const Attempt& attempt) {
  uint32_t size = attempt.world_size;
  Ranks beyond;
  for (const Process* process : attempt.processes) {
    if (!process->rank || process->IsLauncher()) continue;
    if (attempt.joined == 0) size = std::max(size, process->identity.world_size);
    beyond.push_back(*process->rank);
  }
  size = std::min(size, kMaxGroupSize);
  beyond.insert(beyond.end(), attempt.joined_ranks.lower_bound(size), attempt.joined_ranks.end());
  std::erase_if(beyond, [&](Rank rank) { return rank < size; });
  std::vector<Entry> ranks;
  const auto add = [&](Rank rank) {
    ranks.push_back({.rank = rank, .process = attempt.ProcessOf(rank)});
  };
  for (Rank rank = 0; rank < size; ++rank) add(rank);
  std::ranges::for_each(Sorted(std::move(beyond)), add);
  return ranks;
}

Entry* Find(std::vector<Entry>& ranks, Rank rank) {
  const auto found = std::ranges::lower_bound(ranks, rank, {}, &Entry::rank);
  return found != ranks.end() && found->rank == rank ? &*found : nullptr;
}

void MarkWaiting(RankStates& states, const WaitGraph& graph) {
  for (const Wait& wait : graph.waits) {
    Entry* entry = Find(states.ranks, wait.member->global);
    if (entry == nullptr || wait.failed || entry->state != wire::RUNNING) continue;
    entry->state = wire::WAITING;
    RankStates::GroupWait& group = states.waits[wait.member->group];
    ++group.waiting;
    group.longest = std::max(group.longest, wait.age);
  }
}

void MarkAwaited(RankStates& states, const Attempt& attempt, const WaitGraph& graph, size_t index) {
  const WaitGraph::Node& node = graph.nodes[index];
  const auto group = states.waits.find(node.group);
  if (group == states.waits.end()) return;
  const auto mark = [&](const Member& member, bool waits_for_nobody) {
    Entry* entry = attempt.KnowsGlobalRank(member) ? Find(states.ranks, member.global) : nullptr;
    if (entry == nullptr) return;
    group->second.awaited.push_back(entry->rank);
    if (!waits_for_nobody) return;
    entry->awaited_for = std::max(entry->awaited_for, graph.LongestIn(index).age);
    if (entry->state == wire::RUNNING || entry->state == wire::WAITING)
      entry->state = wire::AWAITED;
  };
  for (const WaitGraph::Edge& edge : node.edges) mark(*edge.member, false);
  for (const WaitGraph::Absentee& absentee : node.absent) mark(*absentee.member, true);
  for (const Process* process : node.gone)
    group->second.awaited.push_back(process->rank.value_or(0));
}

void MarkBlamed(RankStates& states, const Finding& finding) {
  if (finding.severity == Severity::kNote || finding.closed_at) return;
  const bool rests_on_absence = finding.kind == Kind::kStalled || finding.kind == Kind::kTransport;
  for (const Rank rank : finding.culprits) {
    Entry* entry = Find(states.ranks, rank);
    if (entry != nullptr && !(rests_on_absence && entry->state == wire::UNREACHABLE))
      entry->state = wire::BLAMED;
  }
}

}  // namespace

RankStates::RankStates(const Attempt& attempt, const std::vector<Finding>& findings, Micros now)
    : ranks(ListRanks(attempt)) {
  for (Entry& entry : ranks) {
    if (entry.process != nullptr) entry.state = StateOf(*entry.process, now);
  }
  const WaitGraph graph(attempt, now, thresholds::kShortestWait);
  MarkWaiting(*this, graph);
  for (size_t node = 0; node < graph.nodes.size(); ++node) MarkAwaited(*this, attempt, graph, node);
  for (const Finding& finding : findings) {
    if (finding.attempt_serial == attempt.serial) MarkBlamed(*this, finding);
  }
  for (const Entry& entry : ranks) ++counts[entry.state];
}

}  // namespace lockstep::console
