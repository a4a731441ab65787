#include "collector/checks/waiting/cycle_blame.h"

#include <algorithm>
#include <set>

#include "collector/checks/alignment/usual_order.h"

namespace lockstep {
namespace {

constexpr size_t kMaxHistoriesRead = 1024;
constexpr size_t kMaxBystandersAsked = 16;

// The waits of those ranks that another call of the cycle needs. The rest only stand by.
std::set<size_t> LinksOf(const WaitGraph& graph, const WaitCause& cause) {
  std::set<size_t> links;
  for (const size_t node : cause.nodes) {
    for (const WaitGraph::Edge& edge : graph.nodes[node].edges) links.insert(edge.wait);
  }
  return links;
}

// The culprit may have got further than the cycle, so all that it holds up are looked at.
std::vector<size_t> WaitsToRead(const WaitGraph& graph, const WaitCause& cause,
                                const std::set<size_t>& links) {
  std::vector<size_t> waits;
  for (const size_t node : cause.held_up)
    std::ranges::copy(graph.nodes[node].waits, std::back_inserter(waits));
  if (waits.size() <= kMaxHistoriesRead) return waits;
  std::stable_partition(waits.begin(), waits.end(),
                        [&](size_t wait) { return links.contains(wait); });
  waits.resize(kMaxHistoriesRead);
  return waits;
}

CycleBlame BlameByHistory(const WaitGraph& graph, const std::vector<size_t>& waits) {
  CycleBlame blame;
  Ranks read;
  for (const size_t index : waits) {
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
  blame.ranks = Sorted(std::move(blame.ranks));
  // When most ranks have left their usual order, the program has moved on and the deviation shows
  // nothing.
  return thresholds::kRanksPerDeviatingRank * blame.ranks.size() <= Sorted(std::move(read)).size()
             ? blame
             : CycleBlame{};
}

// The sites of the calls that led up to this wait, the latest first.
std::vector<uint64_t> SitesBefore(const Wait& wait) {
  std::vector<uint64_t> sites;
  if (wait.call == nullptr) return sites;
  for (const RecentCall& call : wait.process->recent) {
    if (call.call_id < wait.call->call_id) sites.push_back(call.spec->site->path);
  }
  std::ranges::reverse(sites);
  return sites;
}

// Whether most bystanders made a call at `owed` on their way here from where `link` came from.
bool PassedOver(const Wait& link, uint64_t owed,
                const std::vector<std::vector<uint64_t>>& ways_of_bystanders) {
  const std::vector<uint64_t> own = SitesBefore(link);
  if (own.empty()) return false;
  const size_t votes = std::ranges::count_if(ways_of_bystanders, [&](const auto& way) {
    const auto fork = std::ranges::find(way, own.front());
    return fork != way.end() && std::find(way.begin(), fork, owed) != fork;
  });
  return 2 * votes > ways_of_bystanders.size();
}

// This needs no more history than a few calls, so it serves in a first step and in a very long one.
Ranks BlameByBystanders(const WaitGraph& graph, const WaitCause& cause,
                        const std::set<size_t>& links) {
  Ranks blamed;
  for (size_t i = 0; i < cause.nodes.size(); ++i) {
    const Wait& needing = graph.FirstIn(cause.nodes[i]);
    const size_t next = cause.cycle[i].node;
    if (needing.call == nullptr) continue;
    std::vector<std::vector<uint64_t>> ways;
    for (const size_t wait : graph.nodes[next].waits) {
      if (ways.size() < kMaxBystandersAsked && !links.contains(wait))
        ways.push_back(SitesBefore(graph.waits[wait]));
    }
    for (const WaitGraph::Edge& edge : graph.nodes[cause.nodes[i]].edges) {
      if (edge.node == next && !ways.empty() &&
          PassedOver(graph.waits[edge.wait], needing.site().path, ways))
        blamed.push_back(edge.member->global);
    }
  }
  return Sorted(std::move(blamed));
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
// minority in a large one. But a history that is shorter than a step shows only its inner loops, so
// it must not contradict the bystanders.
CycleBlame BlameInCycle(const WaitGraph& graph, const WaitCause& cause) {
  const std::set<size_t> links = LinksOf(graph, cause);
  CycleBlame by_history = BlameByHistory(graph, WaitsToRead(graph, cause, links));
  Ranks by_bystanders = BlameByBystanders(graph, cause, links);
  if (!by_history.ranks.empty() && std::ranges::includes(by_history.ranks, by_bystanders))
    return by_history;
  return {by_bystanders.empty() ? BlameByMajority(graph, cause) : std::move(by_bystanders)};
}

}  // namespace lockstep
