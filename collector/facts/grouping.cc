#include "collector/facts/grouping.h"

#include <algorithm>

#include "collector/facts/matching.h"
#include "collector/model/frameworks.h"

namespace lockstep {
namespace {

// Members 0..n-1 are written in two ways, which must not look like a disagreement.
void Normalise(GroupAnnouncement& announcement) {
  Rank next = 0;
  if (!announcement.members.empty() &&
      std::ranges::all_of(announcement.members, [&](Rank rank) { return rank == next++; })) {
    announcement.whole_world = true;
  }
  if (announcement.whole_world) announcement.members.clear();
}

// Each host has its own loopback address, so one port there is a different store on each.
void KeepHostsApart(const Attempt& attempt, const Process& process,
                    GroupAnnouncement& announcement) {
  if (announcement.store_host != kLoopback) return;
  const auto variants = attempt.groups_by_key.find(announcement.key);
  const auto is_elsewhere = [&](const Group* group) {
    return !group->loopback_host.empty() && group->loopback_host != process.host;
  };
  if (variants != attempt.groups_by_key.end() &&
      std::ranges::any_of(variants->second, is_elsewhere))
    announcement.key.first = Mix(announcement.key.first, process.host);
}

Group* FindGroup(Attempt& attempt, const GroupAnnouncement& announcement) {
  const bool key_is_unique = announcement.backend->key_is_unique;
  const auto has_shape = [&](const Group* group) {
    return group->members.size() == announcement.size &&
           (key_is_unique || group->declared_members == announcement.members);
  };
  if (const auto known = attempt.groups_by_key.find(announcement.key);
      known != attempt.groups_by_key.end()) {
    const auto same = std::ranges::find_if(known->second, has_shape);
    if (same != known->second.end()) return *same;
  }
  // Generations are counted by each process, and one may have used the key without the others.
  for (auto other = attempt.groups_by_key.lower_bound({announcement.key.first, 0});
       !key_is_unique && other != attempt.groups_by_key.end() &&
       other->first.first == announcement.key.first;
       ++other) {
    for (Group* group : other->second) {
      if (has_shape(group) && group->closed == 0 &&
          group->members[announcement.rank].process == nullptr)
        return group;
    }
  }
  return nullptr;
}

Group* MakeGroup(Model& model, const Process& process, const GroupAnnouncement& announcement) {
  Attempt& attempt = *process.attempt;
  if (!model.Afford(attempt, announcement.size)) return nullptr;
  Group& group = attempt.groups.emplace_back();
  group.serial = attempt.groups_made++;
  attempt.groups_by_serial[group.serial] = std::prev(attempt.groups.end());
  group.budget_used = announcement.size;
  group.backend = announcement.backend;
  group.name = announcement.name;
  group.label = LabelOfGroup(announcement.description);
  group.store_prefixes = announcement.store_prefixes;
  group.whole_world = announcement.whole_world;
  group.world = process.world;
  group.key = announcement.key;
  group.declared_members = announcement.members;
  group.began_at = model.now;
  group.members.resize(announcement.size);
  for (Rank rank = 0; rank < announcement.size; ++rank) {
    group.members[rank].group = &group;
    group.members[rank].rank = rank;
    group.members[rank].global =
        InWorld(announcement.members.empty() ? rank : announcement.members[rank], group.world);
  }
  std::vector<Group*>& variants = attempt.groups_by_key[announcement.key];
  variants.push_back(&group);
  if (variants.size() > 1) attempt.contested.insert(announcement.key);
  return &group;
}

// The group is the first of its members, and one of them is called as another process is.
void MoveToNewWorld(Attempt& attempt, Group& first_group) {
  if (attempt.worlds == kMaxWorlds) return;
  const uint32_t world = attempt.worlds++;
  const auto move_group = [&](Group& group) {
    group.world = world;
    for (Member& member : group.members) member.global = InWorld(member.global, world);
  };
  move_group(first_group);
  for (const Member& moved : first_group.members) {
    Process* process = moved.process;
    if (process == nullptr || process->members.front() != &moved) continue;
    attempt.joined_ranks.erase(*process->rank);
    attempt.joined_ranks.insert(moved.global);
    process->world = world;
    Rename(*process, moved.global);
    for (Member* member : process->members) {
      Group& group = *member->group;
      if (group.world != world && (group.whole_world || !group.declared_members.empty()))
        move_group(group);
      member->global = InWorld(member->global, world);
    }
  }
}

// For a process that has not joined, and has no name but its rank in this group.
Rank NameByFirstGroup(Process& process, Group& group, Rank rank) {
  Attempt& attempt = *process.attempt;
  const auto is_in_other_group = [&](const Process* other) {
    return !other->members.empty() && other->members.front()->group->key != group.key;
  };
  const auto holders = attempt.by_rank.find(InWorld(rank, group.world));
  if (holders != attempt.by_rank.end() && std::ranges::any_of(holders->second, is_in_other_group))
    MoveToNewWorld(attempt, group);
  process.world = group.world;
  return InWorld(rank, process.world);
}

// Such a process is of the next world that it joins, as a pool's worker is from test to test.
bool HasLeftItsWorld(const Process& process) {
  const auto is_closed = [](const Member* member) { return member->closed != nullptr; };
  const auto is_over = [&](const Member* member) {
    return is_closed(member) || member->group->backend->is_rendezvous;
  };
  return std::ranges::any_of(process.members, is_closed) &&
         std::all_of(process.members.rbegin(), process.members.rend(), is_over);
}

// PyTorch's word, or else the launcher's, or else the rank in the first communicator.
Rank GlobalRank(Process& process, Group& group, const GroupAnnouncement& announcement) {
  const std::optional<Rank> label = process.identity.rank;
  if (const std::optional<Rank> declared = announcement.DeclaredRank()) {
    group.has_own_numbering |= process.goes_by_launcher_rank;
    if (process.goes_by_launcher_rank) return *label;
    if (announcement.whole_world && HasLeftItsWorld(process)) process.world = group.world;
    return process.joined() ? InWorld(*declared, process.world)
                            : NameByFirstGroup(process, group, *declared);
  }
  if (announcement.parent != nullptr) return announcement.parent->global;
  const auto sibling = std::ranges::find(process.members, &group, &Member::group);
  if (sibling != process.members.end()) {
    // One process holds several ranks, so its launcher's number names none of them.
    if ((*sibling)->group == process.members.front()->group)
      (*sibling)->global = InWorld((*sibling)->rank, process.world);
    return InWorld(announcement.rank, process.world);
  }
  if (process.joined()) return *process.rank;
  if (label && !process.attempt->joined_ranks.contains(*label)) return *label;
  return NameByFirstGroup(process, group, announcement.rank);
}

// A second default group begins a new life of the process, and what it left unfinished is over.
void NoteRestart(Process& process, const Group& group) {
  const auto is_earlier_default = [&](const Member* member) {
    return !member->superseded && member->group->name == kDefaultGroupName &&
           member->group->backend == group.backend && member->group->key != group.key;
  };
  if (group.name != kDefaultGroupName || group.backend->key_is_unique ||
      std::ranges::none_of(process.members, is_earlier_default))
    return;
  for (Member* member : process.members)
    member->superseded = !member->group->backend->is_rendezvous;
  process.pending.clear();
  process.stream_progress.clear();
  process.failure_seen_at.reset();
  std::erase_if(process.joins, [](const PendingJoin& join) { return join.member->superseded; });
}

}  // namespace

Member* AddMember(Model& model, Process& process, GroupAnnouncement announcement) {
  if (announcement.rank >= announcement.size || announcement.size > kMaxGroupSize) return nullptr;
  if (announcement.members.size() != announcement.size) announcement.members.clear();
  Attempt* attempt_of_alias = nullptr;
  if (const auto alias = model.aliases.find(announcement.key.first); alias != model.aliases.end()) {
    announcement.key.first = alias->second.key;
    attempt_of_alias = alias->second.attempt;
  }
  if (!process.joined()) EnrolByFirstGroup(model, process, announcement, attempt_of_alias);
  Attempt& attempt = *process.attempt;
  const bool is_world = announcement.whole_world;
  if (is_world) {
    const std::optional<Rank> label = process.identity.rank;
    process.goes_by_launcher_rank =
        GoesByLauncherRank(process, announcement) &&
        ((process.joined() && process.rank == label) || !attempt.joined_ranks.contains(*label));
  }
  Normalise(announcement);
  KeepHostsApart(attempt, process, announcement);

  Group* found = FindGroup(attempt, announcement);
  if (found == nullptr) found = MakeGroup(model, process, announcement);
  if (found == nullptr) return nullptr;
  Group& group = *found;
  group.ambiguous |= announcement.ambiguous;
  if (group.ambiguous && attempt.contested.contains(group.key)) {
    for (Group* variant : attempt.groups_by_key[group.key])
      StopChecking(*variant, Unchecked::kUnclearGroup);
  }
  group.timeout = std::max(group.timeout, announcement.timeout);
  if (announcement.store_host == kLoopback) {
    group.loopback_host = process.host;
  } else if (!announcement.store_host.empty()) {
    group.store_host = announcement.store_host;
  }

  Member& member = group.members[announcement.rank];
  if (member.process != nullptr) {
    group.duplicates.push_back({announcement.rank, &process});
    StopChecking(group, Unchecked::kUnclearGroup);
    attempt.contested.insert(group.key);
    return nullptr;
  }
  member.global = GlobalRank(process, group, announcement);
  member.process = &process;
  member.gaps_before = process.gaps;
  ++group.announced;
  attempt.announced_at = model.now;
  if (!process.joined() || is_world) Rename(process, member.global);
  MarkJoined(process);
  if (is_world && process.world == 0) {
    attempt.world_size = process.goes_by_launcher_rank
                             ? std::min(process.identity.world_size, kMaxGroupSize)
                             : announcement.size;
  }
  attempt.joined_ranks.insert(member.global);
  NoteRestart(process, group);
  process.members.push_back(&member);
  return &member;
}

}  // namespace lockstep
