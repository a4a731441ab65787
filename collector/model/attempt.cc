#include "collector/model/attempt.h"

namespace lockstep {
namespace {

uint64_t CallsFrom(const Channel& channel, uint64_t position) {
  uint64_t calls = 0;
  for (const Sequence& sequence : channel.sequences)
    calls += sequence.next - std::min(sequence.next, position);
  return calls;
}

}  // namespace

bool Attempt::KnowsGlobalRank(const Member& member) const {
  const Group& group = *member.group;
  if (group.has_own_numbering) return member.process != nullptr;
  return member.process != nullptr || group.whole_world || !group.declared_members.empty() ||
         (world_size == 0 && group.members.size() >= groups.front().members.size());
}

const Process* Attempt::ProcessOf(Rank rank) const {
  const auto merit = [](const Process* process) {
    return std::tuple(!process->IsLauncher(), process->joined(), !process->IsGone());
  };
  if (const auto claimants = by_rank.find(rank); claimants != by_rank.end()) {
    const auto best = std::ranges::max_element(claimants->second, {}, merit);
    if (best != claimants->second.end() && !(*best)->IsLauncher()) return *best;
  }
  // One process may hold several ranks.
  if (!joined_ranks.contains(rank)) return nullptr;
  for (const Process* process : processes) {
    if (std::ranges::count(process->members, rank, &Member::global) > 0) return process;
  }
  return nullptr;
}

const Process* Attempt::ProcessOf(const Member& member) const {
  if (member.process != nullptr) return member.process;
  return KnowsGlobalRank(member) ? ProcessOf(member.global) : nullptr;
}

Ranks Attempt::UnrecordedRanks() const {
  if (!may_lack_processes || groups.empty()) return {};
  const size_t size = world_size != 0 ? world_size : groups.front().members.size();
  Ranks ranks;
  for (Rank rank = 0; rank < size; ++rank) {
    const auto claimants = by_rank.find(rank);
    if (!joined_ranks.contains(rank) && (claimants == by_rank.end() || claimants->second.empty()))
      ranks.push_back(rank);
  }
  return ranks;
}

void Attempt::CountUnchecked(std::map<Unchecked, uint64_t>& calls) const {
  for (const auto& [reason, count] : unchecked_calls) calls[reason] += count;
  for (const Process* process : processes) calls[Unchecked::kLost] += process->lost_calls;
  for (const Group& group : groups) CountUnchecked(group, calls);
  std::erase_if(calls, [](const auto& entry) { return entry.second == 0; });
}

void Attempt::CountUnchecked(const Group& group, std::map<Unchecked, uint64_t>& calls) const {
  // One that is still behind when a peer has left without waiting for it is not merely slow.
  const bool has_ended = std::ranges::any_of(group.members, [](const Member& member) {
    return member.process != nullptr && member.process->end && member.process->pending.empty();
  });
  const auto is_unheard = [&](const Process& process) {
    return process.IsSilent(active_at) || (has_ended && !process.end && !process.snapshot);
  };
  for (const auto& [reason, count] : group.uncompared_calls) calls[reason] += count;
  for (const auto& [key, channel] : group.channels) {
    if (const std::optional<Unchecked> reason = channel.WhyUnchecked()) {
      calls[*reason] += CallsFrom(channel, channel.stopped_at);
      continue;
    }
    if (!channel.imbalances.empty() && !channel.divergence)
      calls[Unchecked::kCountsUnheard] += channel.imbalances.size() * channel.sequences.size();
    if (channel.settled == channel.furthest) continue;
    uint64_t heard = channel.furthest;
    for (const Sequence& sequence : channel.sequences) {
      // A rank without a file is counted as a rank.
      const Process* process = sequence.member->process;
      if (process == nullptr ? !may_lack_processes : is_unheard(*process))
        heard = std::min(heard, sequence.next);
    }
    calls[Unchecked::kMemberUnheard] += CallsFrom(channel, heard);
  }
}

}  // namespace lockstep
