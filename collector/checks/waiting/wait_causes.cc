#include "collector/checks/waiting/wait_causes.h"

#include <algorithm>
#include <functional>
#include <map>
#include <numeric>

#include "collector/checks/ending/end_reason.h"
#include "collector/checks/waiting/moments.h"

namespace lockstep {
namespace {

class CauseFinder {
 public:
  explicit CauseFinder(const WaitGraph& graph) : graph_(graph), taken_(graph.nodes.size()) {}

  // Causes are found from the surest down, and each takes all that waits behind it.
  std::vector<WaitCause> Find() {
    using enum WaitGraph::Certainty;
    using enum WaitCause::Type;
    for (const auto certainty : {kSure, kUnlessBrief, kLikely}) FindCycles(certainty);
    FindCycles(kAssumed,
               [&](const WaitCause& cycle) { return HistoryShowsBlocking(graph_, cycle); });
    AddCauses(kLiveGraph,
              [](const Node& node) { return node.has_live_graph && node.gone.empty(); });
    AddCauses(kAbsent, [](const Node& node) { return !node.absent.empty(); });
    AddCauses(kDeparted, [&](const Node& node) { return WasLeft(node); });
    // Those that wait for a rank which ended badly have that for their cause.
    Take(Select([](const Node& node) { return !node.gone.empty(); }));
    // A snapshot of a GPU that lags says more than the order that is assumed for the rest.
    AddCauses(kLagging, [&](const Node& node) { return Lags(node) && IsSnapshot(node); });
    FindCycles(kAssumed);
    AddCauses(kUnknown, [](const Node& node) { return !node.unknown.empty(); });
    Take(Select([](const Node& node) { return node.is_moving; }));
    AddCauses(kLagging, [&](const Node& node) { return Lags(node); });
    AddCauses(kUnfinished, [](const Node& node) { return node.edges.empty(); });
    FindCycles(kPossible);
    return std::move(causes_);
  }

 private:
  using Node = WaitGraph::Node;
  using Edge = WaitGraph::Edge;

  const Wait& FirstIn(const Node& node) const { return graph_.waits[node.waits.front()]; }
  bool IsSnapshot(const Node& node) const { return FirstIn(node).process->snapshot.has_value(); }

  bool Lags(const Node& node) const {
    return node.finished_on_some && node.LacksNothing() && !node.is_moving &&
           FirstIn(node).call->call.spec->NeedsEveryMember();
  }

  bool WasLeft(const Node& node) const {
    const auto left_unprompted = [](const Process* process) {
      const EndReason reason = EndReasonOf(*process);
      return !process->device_fault &&
             (reason == EndReason::kCleanExit || reason == EndReason::kAlive);
    };
    const auto still_waits = [&](size_t wait) {
      return EndReasonOf(*graph_.waits[wait].process) == EndReason::kAlive;
    };
    return !node.gone.empty() && std::ranges::all_of(node.gone, left_unprompted) &&
           std::ranges::any_of(node.waits, still_waits);
  }

  std::vector<size_t> Select(const std::function<bool(const Node&)>& wanted) const {
    std::vector<size_t> selected;
    for (size_t i = 0; i < graph_.nodes.size(); ++i) {
      if (!taken_[i] && wanted(graph_.nodes[i])) selected.push_back(i);
    }
    return selected;
  }

  // Returns those newly taken.
  std::vector<size_t> Take(const std::vector<size_t>& nodes) {
    std::vector<size_t> taken;
    const auto visit = [&](size_t node) {
      if (!taken_[node]) taken.push_back(node);
      taken_[node] = true;
    };
    std::ranges::for_each(nodes, visit);
    for (size_t next = 0; next < taken.size();)
      std::ranges::for_each(graph_.behind[taken[next++]], visit);
    return taken;
  }

  // The ranks through which two nodes of this type have one cause.
  Ranks LinksOf(WaitCause::Type type, size_t index) const {
    const Node& node = graph_.nodes[index];
    Ranks ranks;
    if (type == WaitCause::Type::kAbsent) {
      for (const WaitGraph::Absentee& absentee : node.absent)
        ranks.push_back(absentee.member->global);
    } else if (type == WaitCause::Type::kDeparted) {
      for (const Process* process : node.gone) ranks.push_back(process->rank.value_or(0));
    } else {
      ranks = graph_.RanksIn(index);
      for (const Member* member : node.unknown) ranks.push_back(member->global);
    }
    return ranks;
  }

  void AddCauses(WaitCause::Type type, const std::function<bool(const Node&)>& wanted) {
    const std::vector<size_t> selected = Select(wanted);
    std::vector<size_t> leader(selected.size());
    std::iota(leader.begin(), leader.end(), 0);
    const auto leader_of = [&](size_t i) {
      while (leader[i] != i) i = leader[i] = leader[leader[i]];
      return i;
    };
    std::map<Rank, size_t> first_with;
    for (size_t i = 0; i < selected.size(); ++i) {
      for (const Rank rank : LinksOf(type, selected[i]))
        leader[leader_of(i)] = leader_of(first_with.try_emplace(rank, i).first->second);
    }
    std::map<size_t, std::vector<size_t>> by_leader;
    for (size_t i = 0; i < selected.size(); ++i) by_leader[leader_of(i)].push_back(selected[i]);
    // A node with a cause of its own is not a consequence, though it may wait for another as well.
    for (const size_t node : selected) taken_[node] = true;
    for (auto& [first, nodes] : by_leader) {
      for (const size_t node : nodes) taken_[node] = false;
      causes_.push_back({.type = type, .nodes = nodes, .held_up = Take(nodes)});
    }
  }

  // Depth first, without recursion: a pipeline's chain can be thousands of nodes long.
  void FindCycles(WaitGraph::Certainty weakest,
                  const std::function<bool(const WaitCause&)>& accept = nullptr) {
    enum class Mark { kUnseen, kOnPath, kDone };
    std::vector<Mark> marks(graph_.nodes.size());
    std::vector<std::pair<size_t, size_t>> path;  // A node and its next edge.
    for (size_t root = 0; root < marks.size(); ++root) {
      if (marks[root] == Mark::kUnseen) path.emplace_back(root, 0);
      while (!path.empty()) {
        auto& [node, next] = path.back();
        marks[node] = Mark::kOnPath;
        const std::vector<Edge>& edges = graph_.nodes[node].edges;
        if (taken_[node] || next == edges.size()) {
          marks[node] = Mark::kDone;
          path.pop_back();
          continue;
        }
        const Edge& edge = edges[next++];
        if (edge.certainty > weakest || taken_[edge.node]) continue;
        if (marks[edge.node] == Mark::kUnseen) {
          path.emplace_back(edge.node, 0);
        } else if (marks[edge.node] == Mark::kOnPath && !AddCycle(edge.node, weakest, accept)) {
          marks[edge.node] = Mark::kDone;
        }
      }
    }
  }

  // The shortest cycle near `start` is the easiest to read.
  bool AddCycle(size_t start, WaitGraph::Certainty weakest,
                const std::function<bool(const WaitCause&)>& accept) {
    constexpr size_t kMaxStartsTried = 8;
    WaitCause cause = ShortestCycleThrough(start, weakest);
    const std::vector<size_t> others = cause.nodes;
    for (size_t i = 1; i < std::min(others.size(), kMaxStartsTried); ++i) {
      WaitCause other = ShortestCycleThrough(others[i], weakest);
      if (other.nodes.size() < cause.nodes.size()) cause = std::move(other);
    }
    cause.held_up = cause.nodes;
    if (accept && !accept(cause)) return false;
    cause.held_up = Take(cause.nodes);
    causes_.push_back(std::move(cause));
    return true;
  }

  WaitCause ShortestCycleThrough(size_t start, WaitGraph::Certainty weakest) const {
    std::map<size_t, std::pair<size_t, const Edge*>> reached_by;
    std::vector<size_t> queue{start};
    for (size_t next = 0; !reached_by.contains(start); ++next) {
      const size_t from = queue[next];
      for (const Edge& edge : graph_.nodes[from].edges) {
        if (edge.certainty <= weakest && !taken_[edge.node] &&
            reached_by.try_emplace(edge.node, from, &edge).second) {
          queue.push_back(edge.node);
        }
      }
    }
    WaitCause cause{.type = WaitCause::Type::kCycle, .certainty = weakest};
    size_t node = start;
    do {
      cause.cycle.push_back(*reached_by[node].second);
      node = reached_by[node].first;
      cause.nodes.push_back(node);
    } while (node != start);
    std::ranges::reverse(cause.nodes);
    std::ranges::reverse(cause.cycle);
    return cause;
  }

  const WaitGraph& graph_;
  std::vector<bool> taken_;
  std::vector<WaitCause> causes_;
};

}  // namespace

std::vector<WaitCause> FindWaitCauses(const WaitGraph& graph) { return CauseFinder(graph).Find(); }

std::vector<const Member*> CulpritsOf(const WaitGraph& graph, const WaitCause& cause) {
  std::vector<const Member*> members;
  for (const size_t index : cause.nodes) {
    const WaitGraph::Node& node = graph.nodes[index];
    const auto on_device = std::ranges::count(node.absent, true, &WaitGraph::Absentee::on_device);
    // If no GPU has got there, none of them is later than another.
    const bool none_is_there =
        node.channel != nullptr && std::cmp_equal(on_device, node.channel->sequences.size());
    if (cause.type == WaitCause::Type::kAbsent && !none_is_there) {
      for (const WaitGraph::Absentee& absentee : node.absent) {
        // Beside a rank that has not made the call at all, a GPU that is still busy is no news.
        if (!absentee.on_device || std::cmp_equal(on_device, node.absent.size()))
          members.push_back(absentee.member);
      }
    }
    for (const size_t wait : node.waits) {
      const Member* member = graph.waits[wait].member;
      if (cause.type == WaitCause::Type::kLagging ||
          (cause.type == WaitCause::Type::kLiveGraph && member->closed->live_graphs > 0)) {
        members.push_back(member);
      }
    }
  }
  return members;
}

}  // namespace lockstep
