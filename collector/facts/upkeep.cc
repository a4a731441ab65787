#include "collector/facts/upkeep.h"

#include <algorithm>

namespace lockstep {

void ReleaseClosedGroups(Attempt& attempt) {
  std::erase_if(attempt.closing, [](Group* group) {
    const auto is_level = [](const auto& entry) {
      return !entry.second.divergence && entry.second.settled == entry.second.furthest;
    };
    if (group->closed < group->members.size() || !std::ranges::all_of(group->channels, is_level))
      return false;
    for (auto& [key, channel] : group->channels) {
      if (channel.is_notable) continue;
      channel.shared.Clear();
      channel.arrivals.Clear();
      for (Sequence& sequence : channel.sequences) {
        sequence.kept_from = sequence.kept_until;
        sequence.own.clear();
      }
    }
    return true;
  });
}

bool IsDueToRetire(const Model& model, const Attempt& attempt) {
  // An observer may hold on to any call's group.
  if (model.observer != nullptr || attempt.retired) return false;
  const Micros quiet = model.now - attempt.active_at;
  if (quiet < thresholds::kRetireEnded || attempt.serial + 1 == model.attempts.size()) return false;
  return quiet >= thresholds::kRetireSilent ||
         std::ranges::all_of(attempt.processes,
                             [](const Process* process) { return process->end.has_value(); });
}

void Retire(Model& model, Attempt& attempt) {
  std::map<Unchecked, uint64_t> unchecked_calls;
  attempt.CountUnchecked(unchecked_calls);
  for (Process* process : attempt.processes) {
    if (!process->end) {
      process->end = {.seen_at = model.now};
      --model.live_processes;
    }
    process->members = {};
    process->joins = {};
    process->closings = {};
    process->stacks = {};
    process->pending.clear();
    process->stream_progress.clear();
    process->recent.clear();
    process->last_launch = {};
  }
  std::erase_if(model.aliases, [&](const auto& entry) { return entry.second.attempt == &attempt; });
  model.budget_used -= attempt.budget_used;
  attempt = {.serial = attempt.serial,
             .job = attempt.job,
             .number = attempt.number,
             .frozen = true,
             .retired = true,
             .unchecked_calls = std::move(unchecked_calls)};
}

}  // namespace lockstep
