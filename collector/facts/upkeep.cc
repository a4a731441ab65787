#include "collector/facts/upkeep.h"

#include <algorithm>

namespace lockstep {

namespace {

bool IsGroupDone(const Group& group) {
  const auto is_level = [](const auto& entry) {
    return !entry.second.divergence && entry.second.settled == entry.second.furthest;
  };
  const auto has_left = [](const Member& member) { return member.IsGivenUp(); };
  return group.closed == group.members.size() && (std::ranges::all_of(group.channels, is_level) ||
                                                  std::ranges::all_of(group.members, has_left));
}

void DropCalls(Channel& channel) {
  channel.shared.Clear();
  channel.arrivals.Clear();
  for (Sequence& sequence : channel.sequences) {
    sequence.kept_from = sequence.kept_until;
    sequence.own.clear();
  }
}

void Unlink(Member& member) {
  Process& process = *member.process;
  const auto is_its = [&](const auto& call) { return call.sequence->member == &member; };
  process.recent.erase_if(is_its);
  process.pending.erase_if(is_its);
  if (process.last_launch.sequence != nullptr && is_its(process.last_launch))
    process.last_launch.sequence = nullptr;
  std::erase_if(process.stream_progress,
                [&](auto& entry) { return entry.first.second == &member; });
  std::erase_if(process.joins, [&](const PendingJoin& join) { return join.member == &member; });
  std::erase(process.members, &member);
  ++process.released_groups;
}

// One that a finding or a wait may still point into stays.
void Release(Model& model, Attempt& attempt, std::list<Group>::iterator group) {
  const auto is_in_use = [](const Member& member) {
    return member.closed->thread || member.process->members.front() == &member;
  };
  const auto is_notable = [](const auto& entry) { return entry.second.is_notable; };
  if (attempt.contested.contains(group->key) || std::ranges::any_of(group->members, is_in_use) ||
      std::ranges::any_of(group->channels, is_notable)) {
    return;
  }
  attempt.CountUnchecked(*group, attempt.unchecked_calls);
  for (const auto& [key, channel] : group->channels)
    attempt.calls_in_released_groups += channel.furthest;
  std::ranges::for_each(group->members, Unlink);
  attempt.groups_by_key.erase(group->key);
  attempt.groups_by_serial.erase(group->serial);
  attempt.budget_used -= group->budget_used;
  model.budget_used -= group->budget_used;
  if (model.observer == nullptr) {
    attempt.groups.erase(group);
  } else {
    attempt.released_groups.splice(attempt.released_groups.end(), attempt.groups, group);
  }
}

}  // namespace

void ReleaseClosedGroups(Model& model, Attempt& attempt) {
  std::erase_if(attempt.closing, [&](Group* group) {
    if (!IsGroupDone(*group)) return false;
    for (auto& [key, channel] : group->channels) {
      if (!channel.is_notable) DropCalls(channel);
    }
    attempt.closed_groups.push_back(group->serial);
    return true;
  });
  for (; attempt.closed_groups.size() > thresholds::kClosedGroupsKept;
       attempt.closed_groups.pop_front())
    Release(model, attempt, attempt.groups_by_serial.at(attempt.closed_groups.front()));
}

bool IsDueToRetire(const Model& model, const Attempt& attempt) {
  // An observer may hold on to any call's group.
  if (model.observer != nullptr || attempt.retired) return false;
  const Micros quiet = model.now - attempt.active_at;
  const size_t newer = model.attempts.size() - attempt.serial - 1;
  if (newer == 0 || quiet <= (newer < thresholds::kEndedAttemptsKept ? thresholds::kRetireEnded
                                                                     : thresholds::kLongestTimer))
    return false;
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
    process->call_times = {};
    process->last_launch = {};
    process->pace = {};
  }
  std::erase_if(model.aliases, [&](const auto& entry) { return entry.second.attempt == &attempt; });
  model.budget_used -= attempt.budget_used;
  attempt = {.serial = attempt.serial,
             .job = attempt.job,
             .name = attempt.name,
             .shares_name = attempt.shares_name,
             .number = attempt.number,
             .frozen = true,
             .retired = true,
             .unchecked_calls = std::move(unchecked_calls)};
}

std::vector<uint64_t> ForgetProcesses(Model& model) {
  if (model.observer != nullptr || model.processes.size() == model.live_processes) return {};
  std::set<const Process*> parents;
  for (const Process& process : model.processes) {
    if (process.attempt != nullptr && !process.attempt->retired) parents.insert(process.parent);
  }
  const auto is_over = [&](const Process& process) {
    if (!process.end) return false;
    if (process.attempt != nullptr) return process.attempt->retired;
    return !parents.contains(&process) &&
           model.now - process.end->seen_at > thresholds::kLongestTimer;
  };
  std::erase_if(model.by_host_and_pid, [&](const auto& entry) { return is_over(*entry.second); });
  std::vector<uint64_t> ids;
  for (Process& process : model.processes) {
    if (process.parent != nullptr && is_over(*process.parent)) process.parent = nullptr;
    if (is_over(process)) ids.push_back(process.id);
  }
  model.processes.remove_if(is_over);
  return ids;
}

}  // namespace lockstep
