#include "collector/sources/snapshots/late_completions.h"

#include <algorithm>
#include <deque>
#include <tuple>

namespace lockstep::snapshots {
namespace {

// One rank's calls on its GPU, which are taken to run in order.
struct DeviceQueue {
  std::deque<dumps::Entry*> pending;
  std::map<std::string, int64_t> reached;  // The last collective to finish or run, by group.
  // How many messages have finished or run, by group, by the peer's rank in it, and by direction.
  std::map<std::tuple<std::string, std::optional<Rank>, bool>, uint64_t> messages;
};

bool Sends(const dumps::Operation& message) {
  return message.role == dumps::Operation::Role::kSend;
}

}  // namespace

void AddLateCompletions(const std::map<Rank, dumps::Dump*>& dumps, const std::set<Rank>& destroying,
                        const dumps::Catalogue& catalogue) {
  using State = dumps::Entry::State;
  if (destroying.empty()) return;
  std::map<Rank, DeviceQueue> queues;
  const auto reach = [&](Rank rank, const dumps::Entry& entry) {
    const std::string& group = dumps.at(rank)->groups[entry.group].name;
    const dumps::Operation& operation = catalogue.operations[entry.operation];
    if (operation.is_message()) {
      ++queues[rank].messages[{group, operation.peer, Sends(operation)}];
    } else {
      queues[rank].reached[group] = std::max(queues[rank].reached[group], entry.collective_seq);
    }
  };
  for (const auto& [rank, dump] : dumps) {
    std::deque<dumps::Entry*>& pending = queues[rank].pending;
    for (dumps::Entry& entry : dump->entries) {
      if (!dump->groups[entry.group].on_device) continue;
      if (entry.state == State::kFinished || pending.empty()) reach(rank, entry);
      if (entry.state == State::kPending) pending.push_back(&entry);
    }
  }

  const auto can_finish = [&](Rank rank, const dumps::Entry& entry) {
    const dumps::Dump& dump = *dumps.at(rank);
    const std::string& group = dump.groups[entry.group].name;
    const auto members = dump.members.find(group);
    if (members == dump.members.end()) return false;
    const dumps::Operation& operation = catalogue.operations[entry.operation];
    if (!operation.is_message()) {
      return std::ranges::all_of(*members->second, [&](Rank member) {
        return queues[member].reached[group] >= entry.collective_seq;
      });
    }
    if (!operation.peer || *operation.peer >= members->second->size()) return false;
    const auto peer = dumps.find((*members->second)[*operation.peer]);
    // Messages have no common numbers, so they are counted from the first.
    return peer != dumps.end() && dump.from_start && peer->second->from_start &&
           queues[peer->first].messages[{group, operation.own, !Sends(operation)}] >=
               queues[rank].messages[{group, operation.peer, Sends(operation)}];
  };
  for (bool has_moved = true; std::exchange(has_moved, false);) {
    for (const Rank rank : destroying) {
      std::deque<dumps::Entry*>& pending = queues[rank].pending;
      while (!pending.empty() && can_finish(rank, *pending.front())) {
        pending.front()->state = State::kFinished;
        pending.pop_front();
        if (!pending.empty()) reach(rank, *pending.front());
        has_moved = true;
      }
    }
  }
}

}  // namespace lockstep::snapshots
