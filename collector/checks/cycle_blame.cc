#include "collector/checks/cycle_blame.h"

#include <algorithm>
#include <set>

#include "collector/checks/routine.h"
#include "collector/phrases.h"

namespace lockstep {
namespace {

using Wait = WaitGraph::Wait;

constexpr size_t kMaxHistoriesRead = 1024;

// The culprit may have got further than the cycle, so all that it holds up are looked at.
CycleBlame BlameByHabit(const WaitGraph& graph, const WaitCause& cause) {
  CycleBlame blame;
  Ranks read;
  for (const size_t meeting : cause.held_up) {
    for (const size_t index : graph.meetings[meeting].waits) {
      if (read.size() == kMaxHistoriesRead) break;
      const Wait& wait = graph.waits[index];
      read.push_back(wait.seat->global);
      const std::optional<Lapse> lapse =
          FindLapseUpTo(*wait.process, wait.call != nullptr ? wait.call->launch : UINT64_MAX);
      if (!lapse) continue;
      if (std::ranges::all_of(blame.ranks, [&](Rank rank) { return wait.seat->global < rank; })) {
        blame.made = &wait.process->recent[lapse->index];
        blame.usual = &wait.process->recent[lapse->expected];
      }
      blame.ranks.push_back(wait.seat->global);
    }
  }
  blame.ranks = Sorted(std::move(blame.ranks));
  // When most ranks have left the routine, the program has moved on and the lapse shows nothing.
  return 2 * blame.ranks.size() <= Sorted(std::move(read)).size() ? blame : CycleBlame{};
}

// Each call of more than two ranks votes against its minority, present or missing. A rank that
// every vote is against broke step.
Ranks BlameByMajority(const WaitGraph& graph, const WaitCause& cause) {
  std::optional<Ranks> common;
  for (const size_t index : cause.meetings) {
    const WaitGraph::Meeting& meeting = graph.meetings[index];
    Ranks present;
    Ranks missing;
    for (const size_t wait : meeting.waits) present.push_back(graph.waits[wait].seat->global);
    for (const WaitGraph::Edge& edge : meeting.edges) missing.push_back(edge.member->global);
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

// Habit comes first here: ranks that wait for the culprit in a small group are themselves the
// minority in a large one.
CycleBlame BlameInCycle(const WaitGraph& graph, const WaitCause& cause) {
  const CycleBlame by_habit = BlameByHabit(graph, cause);
  return by_habit.ranks.empty() ? CycleBlame{BlameByMajority(graph, cause)} : by_habit;
}

}  // namespace lockstep
