#include "collector/sources/snapshots/late_completions.h"

#include <deque>

namespace lockstep::snapshots {
namespace {

// One rank's calls on its GPU, which are taken to run in order.
struct DeviceQueue {
  std::deque<dumps::Entry*> pending;
  std::map<std::string, int64_t> reached;  // The last collective to finish or run, by group.
};

}  // namespace

void AddLateCompletions(const std::map<Rank, dumps::Dump*>& dumps, const std::set<Rank>& destroying,
                        const dumps::Catalogue& catalogue) {
  using State = dumps::Entry::State;
  if (destroying.empty()) return;
  std::map<Rank, DeviceQueue> queues;
  const auto is_message = [&](const dumps::Entry& entry) {
    return catalogue.operations[entry.operation].is_message();
  };
  const auto reach = [&](Rank rank, const dumps::Entry& entry) {
    int64_t& reached = queues[rank].reached[dumps.at(rank)->groups[entry.group].name];
    if (!is_message(entry)) reached = std::max(reached, entry.collective_seq);
  };
  for (const auto& [rank, dump] : dumps) {
    std::deque<dumps::Entry*>& pending = queues[rank].pending;
    for (dumps::Entry& entry : dump->entries) {
      if (!dump->groups[entry.group].on_device) continue;
      if (entry.state == State::kFinished || pending.empty()) reach(rank, entry);
      if (entry.state == State::kPending) pending.push_back(&entry);
    }
  }

  const auto can_finish = [&](const dumps::Dump& dump, const dumps::Entry& entry) {
    const std::string& group = dump.groups[entry.group].name;
    const auto members = dump.members.find(group);
    return !is_message(entry) && members != dump.members.end() &&
           std::ranges::all_of(*members->second, [&](Rank member) {
             return queues[member].reached[group] >= entry.collective_seq;
           });
  };
  for (bool has_moved = true; std::exchange(has_moved, false);) {
    for (const Rank rank : destroying) {
      std::deque<dumps::Entry*>& pending = queues[rank].pending;
      while (!pending.empty() && can_finish(*dumps.at(rank), *pending.front())) {
        pending.front()->state = State::kFinished;
        pending.pop_front();
        if (!pending.empty()) reach(rank, *pending.front());
        has_moved = true;
      }
    }
  }
}

}  // namespace lockstep::snapshots
