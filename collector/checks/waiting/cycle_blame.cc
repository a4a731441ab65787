#include "collector/checks/waiting/cycle_blame.h"

#include <algorithm>
#include <set>

#include "collector/checks/alignment/usual_order.h"

namespace lockstep {
namespace {

constexpr size_t kMaxHistoriesRead = 1024;

// The culprit may have got further than the cycle, so all that it holds up are looked at.
CycleBlame BlameByHistory(const WaitGraph& graph, const WaitCause& cause) {
  CycleBlame blame;
  Ranks read;
  for (const size_t node : cause.held_up) {
    for (const size_t index : graph.nodes[node].waits) {
      if (read.size() == kMaxHistoriesRead) break;
      const Wait& wait = graph.waits[index];
      read.push_back(wait.member->global);
      const std::optional<Deviation> deviation =
          FindDeviationUpTo(*wait.member, wait.call != nullptr ? wait.call->launch : UINT64_MAX);
      if (!deviation) continue;
      if (std::ranges::all_of(blame.ranks, [&](Rank rank) { return wait.member->global < rank; })) {
        blame.made = &wait.process->recent[deviation->index];
        blame.usual = &wait.process->recent[deviation->expected];
      }
      blame.ranks.push_back(wait.member->global);
    }
  }
  blame.ranks = Sorted(std::move(blame.ranks));
  // When most ranks have left their usual order, the program has moved on and the deviation shows
  // nothing.
  return thresholds::kRanksPerDeviatingRank * blame.ranks.size() <= Sorted(std::move(read)).size()
             ? blame
             : CycleBlame{};
}

// Each call of more than two ranks votes against its minority, present or missing. A rank that
// every vote is against broke step.
Ranks BlameByMajority(const WaitGraph& graph, const WaitCause& cause) {
  std::optional<Ranks> common;
  for (const size_t index : cause.nodes) {
    const WaitGraph::Node& node = graph.nodes[index];
    Ranks present;
    Ranks missing;
    for (const size_t wait : node.waits) present.push_back(graph.waits[wait].member->global);
    for (const WaitGraph::Edge& edge : node.edges) missing.push_back(edge.member->global);
    present = Sorted(std::move(present));
    missing = Sorted(std::move(missing));
    if (present.size() == missing.size()) continue;
    const Ranks& minority = present.size() < missing.size() ? present : missing;
    if (!common) common = minority;
    std::erase_if(*common, [&](Rank rank) { return !std::ranges::binary_search(minority, rank); });
  }
  return common.value_or(Ranks{});
}

}  // namespace

// History comes first here: ranks that wait for the culprit in a small group are themselves the
// minority in a large one.
CycleBlame BlameInCycle(const WaitGraph& graph, const WaitCause& cause) {
  const CycleBlame by_history = BlameByHistory(graph, cause);
  return by_history.ranks.empty() ? CycleBlame{BlameByMajority(graph, cause)} : by_history;
}

}  // namespace lockstep
