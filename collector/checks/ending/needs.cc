#include "collector/checks/ending/needs.h"

#include <algorithm>
#include <map>

namespace lockstep {
namespace {

// It gave the group up of its own accord, as for a restart inside the process.
bool HasMovedOn(const Member& member) {
  const Process& process = *member.process;
  const bool ended_badly = process.exception || (process.end && process.end->exit_code != 0U);
  return member.superseded || (member.IsGivenUp() && !ended_badly);
}

std::optional<Need> NeedAt(const Sequence& sequence, uint64_t position, bool must_be_stuck) {
  Need need{.own = &sequence, .position = position};
  for (const Sequence& other : sequence.channel->sequences) {
    if (other.member->process == sequence.member->process || other.At(position) == nullptr ||
        HasMovedOn(*other.member) || (must_be_stuck && !Needs::IsStuckAt(other, position))) {
      continue;
    }
    need.waiting.push_back(other.member->global);
    if (need.other == nullptr) need.other = &other;
  }
  if (need.other == nullptr) return std::nullopt;
  need.waiting = Sorted(std::move(need.waiting));
  need.group = GroupRef(*sequence.channel->group);
  need.call = CallRef::At(*need.other, position);
  need.when = WhenOf(need.call->call, *need.other, sequence, position + 1);
  return need;
}

bool IsTrustworthy(const Sequence& sequence) {
  return sequence.IsExact() && sequence.channel->IsChecked() && !sequence.channel->divergence;
}

// The waiter's own world formed with a process of that rank, which has yet to report. Until then
// one of another world may carry its name.
bool IsOfOtherWorld(const Process& absent, const Process* waiter, const Member& member) {
  if (waiter == nullptr || absent.members.empty() || waiter->members.empty()) return false;
  const Member& home = *waiter->members.front();
  if (!home.group->whole_world || home.group == member.group ||
      absent.members.front()->group->key == home.group->key)
    return false;
  const auto place = std::ranges::find(home.group->members, member.global, &Member::global);
  return place != home.group->members.end() && place->process == nullptr;
}

}  // namespace

// A receive may be posted and never needed, and a small send may finish alone.
bool Needs::IsStuckAt(const Sequence& sequence, uint64_t position) {
  const Process& process = *sequence.member->process;
  return std::ranges::any_of(process.pending, [&](const PendingCall& call) {
    return call.sequence == &sequence && call.position >= position &&
           (call.failed_us || (call.blocks | call.blocks_launch) != 0 ||
            (call.stream != 0 && call.observed &&
             process.AgeOf(call) >= thresholds::kShortestWait));
  });
}

Needs::Needs(const Attempt& attempt) {
  std::map<uint32_t, std::pair<const Group*, std::shared_ptr<Need>>> by_group;
  for (const Process* process : attempt.processes) {
    for (const PendingJoin& join : process->joins) {
      const Group& group = *join.member->group;
      if (!group.IsChecked()) continue;
      std::shared_ptr<Need> need = join.peer ? nullptr : by_group[group.serial].second;
      if (!need) need = std::make_shared<Need>(Need{{}, GroupRef(group), {}, join.stack});
      need->waiting.push_back(join.member->global);
      if (join.peer) {
        joins_.try_emplace(attempt.ProcessOf(group.members[*join.peer]), need);
      } else {
        by_group[group.serial] = {&group, need};
      }
    }
  }
  for (auto& [serial, entry] : by_group) {
    auto& [group, need] = entry;
    need->waiting = Sorted(std::move(need->waiting));
    const Process* waiter = attempt.ProcessOf(need->waiting.front());
    for (const Member& member : group->members) {
      const Process* absent = member.began_joining ? nullptr : attempt.ProcessOf(member);
      if (absent != nullptr && !IsOfOtherWorld(*absent, waiter, member))
        joins_.try_emplace(absent, need);
    }
  }
}

std::optional<Need> Needs::Of(const Process& process) const {
  const bool ended_badly =
      process.exception || process.device_fault || (process.end && process.end->exit_code != 0U);
  for (const Member* member : process.members) {
    // It made its groups anew with its peers, whose word of that may be the later to arrive.
    if (member->superseded && !ended_badly) continue;
    if (std::optional<Need> need = Of(*member, ended_badly)) return need;
  }
  const auto join = joins_.find(&process);
  return join == joins_.end() ? std::nullopt : std::optional(*join->second);
}

std::optional<Need> Needs::Of(const Member& member, bool unfinished_too) {
  for (const Sequence* sequence : member.sequences) {
    if (sequence->channel->furthest <= sequence->next || !IsTrustworthy(*sequence)) continue;
    const bool is_pair = sequence->channel->type == Channel::Type::kPair;
    if (auto need = NeedAt(*sequence, sequence->next, is_pair)) return need;
  }
  if (!unfinished_too) return std::nullopt;
  const Window<PendingCall>& pending = member.process->pending;
  const auto oldest = std::ranges::find(
      pending, &member, [](const PendingCall& call) { return call.sequence->member; });
  if (oldest == pending.end() || !IsTrustworthy(*oldest->sequence)) return std::nullopt;
  return NeedAt(*oldest->sequence, oldest->position, true);
}

}  // namespace lockstep
