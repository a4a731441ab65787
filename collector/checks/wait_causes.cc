#include "collector/checks/wait_causes.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>

#include "collector/checks/fate.h"

namespace lockstep {
namespace {

using Certainty = WaitGraph::Certainty;
using Edge = WaitGraph::Edge;
using Meeting = WaitGraph::Meeting;

class Finder {
 public:
  explicit Finder(const WaitGraph& graph)
      : graph_(graph), behind_(graph.meetings.size()), claimed_(graph.meetings.size()) {
    for (size_t from = 0; from < graph.meetings.size(); ++from) {
      for (const Edge& edge : graph.meetings[from].edges) behind_[edge.meeting].push_back(from);
    }
  }

  // Causes are taken from the surest down, and each claims all that waits behind it.
  WaitCauses Find(const std::function<bool(const Meeting&)>& is_explained) {
    Claim(Select(is_explained));
    const std::vector<bool> explained = claimed_;
    FindCycles(Certainty::kSure);
    FindCycles(Certainty::kLikely);
    FindAbsent();
    AddCause(WaitCause::Type::kDeparted,
             Select([&](const Meeting& meeting) { return WasLeft(meeting); }));
    AddCause(WaitCause::Type::kUnknown, Select([](const Meeting& meeting) {
               return meeting.gone.empty() && !meeting.unknown.empty();
             }));
    Claim(Select(
        [](const Meeting& meeting) { return meeting.has_newcomer || !meeting.gone.empty(); }));
    for (const bool finished_on_some : {true, false}) {
      AddCause(WaitCause::Type::kTransport, Select([&](const Meeting& meeting) {
                 return meeting.edges.empty() && meeting.finished_on_some == finished_on_some;
               }));
    }
    FindCycles(Certainty::kPossible);
    return {std::move(causes_), explained};
  }

 private:
  bool WasLeft(const Meeting& meeting) const {
    const auto left_unprompted = [](const Process* process) {
      return FateOf(*process) == Fate::kCleanExit || FateOf(*process) == Fate::kAlive;
    };
    const auto still_waits = [&](size_t wait) {
      return FateOf(*graph_.waits[wait].process) == Fate::kAlive;
    };
    return !meeting.gone.empty() && std::ranges::all_of(meeting.gone, left_unprompted) &&
           std::ranges::any_of(meeting.waits, still_waits);
  }

  std::vector<size_t> Select(const std::function<bool(const Meeting&)>& wanted) const {
    std::vector<size_t> selected;
    for (size_t i = 0; i < graph_.meetings.size(); ++i) {
      if (!claimed_[i] && wanted(graph_.meetings[i])) selected.push_back(i);
    }
    return selected;
  }

  // Returns those newly claimed.
  std::vector<size_t> Claim(const std::vector<size_t>& meetings) {
    std::vector<size_t> claimed;
    const auto visit = [&](size_t meeting) {
      if (!claimed_[meeting]) claimed.push_back(meeting);
      claimed_[meeting] = true;
    };
    std::ranges::for_each(meetings, visit);
    for (size_t next = 0; next < claimed.size();)
      std::ranges::for_each(behind_[claimed[next++]], visit);
    return claimed;
  }

  void AddCause(WaitCause::Type type, const std::vector<size_t>& meetings) {
    if (meetings.empty()) return;

    causes_.push_back({.type = type, .meetings = meetings, .held_up = Claim(meetings)});
  }

  // Meetings that miss the same rank have one cause.
  void FindAbsent() {
    const std::vector<size_t> lacking =
        Select([](auto& meeting) { return !meeting.absent.empty(); });
    std::vector<size_t> leader(graph_.meetings.size());
    std::iota(leader.begin(), leader.end(), 0);
    const auto leader_of = [&](size_t meeting) {
      while (leader[meeting] != meeting) meeting = leader[meeting] = leader[leader[meeting]];
      return meeting;
    };
    std::map<Rank, size_t> first_to_miss;
    for (const size_t meeting : lacking) {
      for (const WaitGraph::Absentee& absentee : graph_.meetings[meeting].absent) {
        const size_t first =
            first_to_miss.try_emplace(absentee.seat->global, meeting).first->second;
        leader[leader_of(meeting)] = leader_of(first);
      }
    }
    std::map<size_t, std::vector<size_t>> by_leader;
    for (const size_t meeting : lacking) by_leader[leader_of(meeting)].push_back(meeting);
    for (auto& [first, meetings] : by_leader) AddCause(WaitCause::Type::kAbsent, meetings);
  }

  // Depth first, without recursion: a pipeline's chain can be thousands of meetings long.
  void FindCycles(Certainty weakest) {
    enum class Mark { kUnseen, kOnPath, kDone };
    std::vector<Mark> marks(graph_.meetings.size());
    for (size_t root = 0; root < marks.size(); ++root) {
      if (marks[root] != Mark::kUnseen) continue;
      std::vector<std::pair<size_t, size_t>> path{{root, 0}};  // A meeting and its next edge.
      while (!path.empty()) {
        auto& [meeting, next] = path.back();
        marks[meeting] = Mark::kOnPath;
        const std::vector<Edge>& edges = graph_.meetings[meeting].edges;
        if (claimed_[meeting] || next == edges.size()) {
          marks[meeting] = Mark::kDone;
          path.pop_back();
          continue;
        }
        const Edge& edge = edges[next++];
        if (edge.certainty > weakest || claimed_[edge.meeting]) continue;
        if (marks[edge.meeting] == Mark::kOnPath) AddCycle(edge.meeting, weakest);
        if (marks[edge.meeting] == Mark::kUnseen) path.emplace_back(edge.meeting, 0);
      }
    }
  }

  // The shortest cycle near `start` is the easiest to read.
  void AddCycle(size_t start, Certainty weakest) {
    constexpr size_t kMaxStartsTried = 8;
    WaitCause cause = ShortestCycleThrough(start, weakest);
    const std::vector<size_t> others = cause.meetings;
    for (size_t i = 1; i < std::min(others.size(), kMaxStartsTried); ++i) {
      WaitCause other = ShortestCycleThrough(others[i], weakest);
      if (other.meetings.size() < cause.meetings.size()) cause = std::move(other);
    }
    cause.held_up = Claim(cause.meetings);
    causes_.push_back(std::move(cause));
  }

  WaitCause ShortestCycleThrough(size_t start, Certainty weakest) const {
    std::map<size_t, std::pair<size_t, const Edge*>> reached_by;
    std::vector<size_t> queue{start};
    for (size_t next = 0; !reached_by.contains(start); ++next) {
      const size_t from = queue[next];
      for (const Edge& edge : graph_.meetings[from].edges) {
        if (edge.certainty <= weakest && !claimed_[edge.meeting] &&
            reached_by.try_emplace(edge.meeting, from, &edge).second) {
          queue.push_back(edge.meeting);
        }
      }
    }
    WaitCause cause{.type = WaitCause::Type::kCycle, .certainty = weakest};
    size_t meeting = start;
    do {
      cause.cycle.push_back(*reached_by[meeting].second);
      meeting = reached_by[meeting].first;
      cause.meetings.push_back(meeting);
    } while (meeting != start);
    std::ranges::reverse(cause.meetings);
    std::ranges::reverse(cause.cycle);
    return cause;
  }

  const WaitGraph& graph_;
  std::vector<std::vector<size_t>> behind_;
  std::vector<bool> claimed_;
  std::vector<WaitCause> causes_;
};

}  // namespace

WaitCauses FindWaitCauses(const WaitGraph& graph,
                          const std::function<bool(const Meeting&)>& is_explained) {
  return Finder(graph).Find(is_explained);
}

}  // namespace lockstep
