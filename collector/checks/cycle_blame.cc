#include "collector/checks/cycle_blame.h"

#include <algorithm>
#include <set>

#include "collector/checks/habit.h"
#include "collector/phrases.h"

namespace lockstep {
namespace {

using Wait = WaitGraph::Wait;

// Whether the process usually makes another call, on any group, where it now waits.
std::optional<bool> IsOutOfHabit(const Wait& wait) {
  if (wait.call == nullptr) return std::nullopt;
  std::vector<uint64_t> tokens;
  for (const RecentCall& call : wait.process->recent) {
    if (call.sequence > wait.call->launch) break;
    tokens.push_back(Mix(call.spec->site->place, reinterpret_cast<uintptr_t>(call.track)));
  }
  return BreaksHabit(tokens);
}

Ranks BlameByHabit(const WaitGraph& graph, const WaitCause& cause) {
  Ranks odd;
  bool some_keep_habit = false;
  for (const size_t meeting : cause.meetings) {
    for (const size_t index : graph.meetings[meeting].waits) {
      const std::optional<bool> out_of_habit = IsOutOfHabit(graph.waits[index]);
      if (out_of_habit == true) odd.push_back(graph.waits[index].seat->global);
      some_keep_habit |= out_of_habit == false;
    }
  }
  return some_keep_habit ? Sorted(std::move(odd)) : Ranks{};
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

Ranks BlameInCycle(const WaitGraph& graph, const WaitCause& cause) {
  const Ranks by_majority = BlameByMajority(graph, cause);
  const Ranks by_habit = BlameByHabit(graph, cause);
  // Ranks that wait for the culprit in a small group are a minority in a large one, so a majority
  // is believed only where habit does not clear the ranks that it blames.
  const bool habit_agrees = by_habit.empty() || std::ranges::includes(by_habit, by_majority) ||
                            by_habit.size() > by_majority.size();
  return !by_majority.empty() && habit_agrees ? by_majority : by_habit;
}

}  // namespace lockstep
