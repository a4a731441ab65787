#include "collector/checks/waiting/moments.h"

#include <algorithm>
#include <map>
#include <unordered_map>

#include "collector/checks/waiting/cycle_blame.h"

namespace lockstep {
namespace {

// Whether the finished calls of these processes fit no single order. Then some did not block.
bool HaveCrossedBefore(const std::set<const Process*>& processes) {
  struct Finished {
    std::vector<Finished*> earlier;
    size_t later = 0;
  };
  std::map<std::pair<const Channel*, uint64_t>, Finished> calls;
  for (const Process* process : processes) {
    std::unordered_map<const Sequence*, uint64_t> positions;
    Finished* later = nullptr;
    for (auto call = process->recent.rbegin(); call != process->recent.rend(); ++call) {
      const uint64_t position =
          --positions.try_emplace(call->sequence, call->sequence->next).first->second;
      if (!process->pending.empty() && call->call_id >= process->pending.front().call_id) continue;
      Finished& finished = calls[{call->sequence->channel, position}];
      if (later != nullptr) {
        later->earlier.push_back(&finished);
        ++finished.later;
      }
      later = &finished;
    }
  }
  std::vector<Finished*> ordered;
  for (auto& [key, call] : calls) {
    if (call.later == 0) ordered.push_back(&call);
  }
  for (size_t next = 0; next < ordered.size(); ++next) {
    for (Finished* earlier : ordered[next]->earlier) {
      if (--earlier->later == 0) ordered.push_back(earlier);
    }
  }
  return ordered.size() < calls.size();
}

}  // namespace

std::set<const Process*> FindStaleSnapshots(const Attempt& attempt) {
  std::unordered_map<const Sequence*, uint64_t> oldest_pending;
  for (const Process* process : attempt.processes) {
    for (const PendingCall& call : process->pending)
      oldest_pending.try_emplace(call.sequence, call.position);
  }
  const auto finished_by = [&](const Sequence& sequence) -> uint64_t {
    const auto pending = oldest_pending.find(&sequence);
    if (!sequence.IsExact()) return 0;
    return pending == oldest_pending.end() ? sequence.next : pending->second;
  };
  std::set<const Process*> stale;
  for (const Group& group : attempt.groups) {
    for (const auto& [key, channel] : group.channels) {
      if (channel.type != Channel::Type::kCollective || !channel.IsChecked()) continue;
      const Sequence& leader = *std::ranges::max_element(channel.sequences, {}, finished_by);
      // Rooted calls may finish ahead of a member. One that is not listed is taken not to.
      uint64_t needed = finished_by(leader);
      while (needed > 0 && leader.At(needed - 1) != nullptr &&
             !leader.At(needed - 1)->spec->NeedsEveryMember()) {
        --needed;
      }
      for (const Sequence& sequence : channel.sequences) {
        if (sequence.IsExact() && sequence.next < needed && sequence.member->process->snapshot)
          stale.insert(sequence.member->process);
      }
    }
  }
  return stale;
}

void CutOffWhatIsOver(WaitGraph& graph) {
  const auto is_stale = [&](size_t wait) {
    return graph.stale.contains(graph.waits[wait].process);
  };
  std::vector<bool> is_over(graph.nodes.size());
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    WaitGraph::Node& node = graph.nodes[index];
    const Wait& wait = graph.FirstIn(index);
    if (!wait.process->snapshot) continue;
    node.finished_on_some &= wait.call != nullptr && wait.call->call.spec->NeedsEveryMember();
    is_over[index] = node.finished_on_some || std::ranges::all_of(node.waits, is_stale);
    if (!is_over[index]) continue;
    node.edges.clear();
    node.absent.clear();
    node.unknown.clear();
    node.is_moving = true;
  }
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    for (const WaitGraph::Edge& edge : graph.nodes[index].edges) {
      WaitGraph::Node& ahead = graph.nodes[edge.node];
      if (is_over[edge.node] && ahead.finished_on_some && graph.FirstIn(edge.node).IsOnStream() &&
          !std::ranges::all_of(ahead.waits, is_stale)) {
        std::erase_if(ahead.waits, is_stale);
        ahead.is_moving = false;
      }
    }
  }
}

bool HistoryShowsBlocking(const WaitGraph& graph, const WaitCause& cycle) {
  std::set<const Process*> processes;
  bool needs_all = true;
  for (const WaitGraph::Edge& edge : cycle.cycle) {
    const Wait& wait = graph.waits[edge.wait];
    if (wait.perhaps_blocks == 0 || !wait.call->observed || wait.process->pending.size() > 1 ||
        wait.call->sequence->At(wait.call->position - 1) == nullptr) {
      return false;
    }
    needs_all &= wait.call->call.spec->NeedsEveryMember();
    processes.insert(wait.process);
  }
  return !HaveCrossedBefore(processes) && (needs_all || BlameInCycle(graph, cycle).made != nullptr);
}

bool IsAtStandstill(const Attempt& attempt, const WaitGraph& graph,
                    const std::vector<WaitCause>& causes) {
  const auto is_of_abort = [](const Process* process) {
    return process->snapshot && process->snapshot->at_abort;
  };
  if (!graph.stale.empty() || !std::ranges::all_of(attempt.processes, is_of_abort)) return false;
  std::set<const Process*> culprits;
  std::vector<size_t> roots;
  for (const WaitCause& cause : causes) {
    const std::vector<const Member*> blamed = CulpritsOf(graph, cause);
    for (const Member* member : blamed) culprits.insert(member->process);
    if (!blamed.empty() || cause.type == WaitCause::Type::kUnknown)
      roots.insert(roots.end(), cause.nodes.begin(), cause.nodes.end());
  }
  std::set<const Process*> held;
  std::set<const Process*> held_directly;
  for (const size_t index : graph.WithAllBehind(std::move(roots))) {
    const WaitGraph::Node& node = graph.nodes[index];
    const bool is_direct =
        !node.absent.empty() || std::ranges::any_of(node.edges, [&](const WaitGraph::Edge& edge) {
          return culprits.contains(edge.member->process);
        });
    for (const size_t wait : node.waits) {
      const Process* process = graph.waits[wait].process;
      if (culprits.contains(process) || process->pending.size() < thresholds::kPendingAtStandstill)
        continue;
      held.insert(process);
      if (is_direct) held_directly.insert(process);
    }
  }
  const auto is_accounted_for = [&](const Process* process) {
    return held.contains(process) || culprits.contains(process) || process->gaps > 0;
  };
  return held.size() > std::max(thresholds::kWaitingPerCulpritAtStandstill * culprits.size(),
                                held_directly.size()) &&
         std::ranges::all_of(attempt.processes, is_accounted_for);
}

}  // namespace lockstep
