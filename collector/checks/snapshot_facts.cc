#include "collector/checks/snapshot_facts.h"

#include <algorithm>
#include <map>

#include "collector/checks/cycle_blame.h"

namespace lockstep {
namespace {

// Whether the finished calls of these processes fit no single order. Then some did not block.
bool HaveCrossedBefore(const std::unordered_set<const Process*>& processes) {
  struct Node {
    std::vector<Node*> earlier;
    size_t later = 0;
  };
  std::map<std::pair<const Channel*, uint64_t>, Node> nodes;
  for (const Process* process : processes) {
    std::unordered_map<const Track*, uint64_t> positions;
    Node* later = nullptr;
    for (auto call = process->recent.rbegin(); call != process->recent.rend(); ++call) {
      const uint64_t position =
          --positions.try_emplace(call->track, call->track->next).first->second;
      if (!process->pending.empty() && call->sequence >= process->pending.front().sequence)
        continue;
      Node& node = nodes[{call->track->channel, position}];
      if (later != nullptr) {
        later->earlier.push_back(&node);
        ++node.later;
      }
      later = &node;
    }
  }
  std::vector<Node*> ordered;
  for (auto& [call, node] : nodes) {
    if (node.later == 0) ordered.push_back(&node);
  }
  for (size_t next = 0; next < ordered.size(); ++next) {
    for (Node* earlier : ordered[next]->earlier) {
      if (--earlier->later == 0) ordered.push_back(earlier);
    }
  }
  return ordered.size() < nodes.size();
}

}  // namespace

bool NeedsEveryMember(const CallSpec& spec) {
  const std::string& operation = spec.signature.operation;
  return spec.signature.count != 0U &&
         (operation == "all_reduce" || operation == "all_gather" || operation == "reduce_scatter" ||
          operation == "all_to_all" || operation == "barrier");
}

SnapshotFacts::SnapshotFacts(const Attempt& attempt) {
  std::unordered_map<const Track*, uint64_t> oldest_pending;
  for (const Process* process : attempt.processes) {
    for (const PendingCall& call : process->pending)
      oldest_pending.try_emplace(call.track, call.position);
  }
  for (const Group& group : attempt.groups) {
    for (const auto& [key, channel] : group.channels) {
      if (channel.type != Channel::Type::kCollective || !channel.IsChecked()) continue;
      auto& [leader, finished] = leaders[&channel];
      for (const Track& track : channel.tracks) {
        const auto pending = oldest_pending.find(&track);
        const uint64_t done = pending == oldest_pending.end() ? track.next : pending->second;
        if (track.IsKnown() && done > finished)
          std::tie(leader, finished) = std::pair(&track, done);
      }
      // Rooted calls may finish ahead of a member. One that is not listed is taken not to.
      uint64_t needed = finished;
      while (needed > 0 && leader->At(needed - 1) != nullptr &&
             !NeedsEveryMember(*leader->At(needed - 1)->spec)) {
        --needed;
      }
      for (const Track& track : channel.tracks) {
        if (track.IsKnown() && track.next < needed) outdated.insert(track.seat->process);
      }
    }
  }
}

bool SnapshotFacts::IsFinishedElsewhere(const PendingCall& call) const {
  const auto found = leaders.find(call.track->channel);
  return found != leaders.end() && found->second.second > call.position &&
         NeedsEveryMember(*call.call.spec);
}

// A dump does not say whether a call was made with async_op, so the ranks' pasts must speak for
// blocking: they have been through these calls before, one at a time and in one order.
bool IsCycleProven(const WaitGraph& graph, const WaitCause& cycle) {
  std::unordered_set<const Process*> processes;
  bool needs_all = true;
  for (const WaitGraph::Edge& edge : cycle.cycle) {
    const WaitGraph::Wait& wait = graph.waits[edge.wait];
    if (wait.blocks == 0 || wait.process->pending.size() > 1 ||
        wait.call->track->At(wait.call->position - 1) == nullptr) {
      return false;
    }
    needs_all &= NeedsEveryMember(*wait.call->call.spec);
    processes.insert(wait.process);
  }
  return !HaveCrossedBefore(processes) && (needs_all || BlameInCycle(graph, cycle).made != nullptr);
}

}  // namespace lockstep
