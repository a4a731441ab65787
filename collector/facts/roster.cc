#include "collector/facts/roster.h"

#include <algorithm>
#include <utility>

#include "collector/facts/matching.h"

namespace lockstep {
namespace {

Attempt::Launcher LauncherOf(const Process& process) {
  return {process.host, process.ancestors.empty() ? 0 : process.ancestors.front()};
}

// A child of a rank inherits its variables, but not its rank.
bool InheritedItsRank(const Process& process) {
  for (const Process* ancestor = process.parent; ancestor != nullptr; ancestor = ancestor->parent) {
    const Process::Identity& theirs = ancestor->identity;
    if (ancestor->joined() || (theirs.rank && theirs.rank == process.identity.rank &&
                               theirs.source == process.identity.source &&
                               theirs.world_size == process.identity.world_size)) {
      return true;
    }
  }
  return false;
}

bool IsSameJob(const Attempt& attempt, const Process& process) {
  if (attempt.job == process.identity.job) return true;
  // mp.spawn's workers often learn the job's address only after they have started.
  return (attempt.job.empty() || process.identity.job.empty()) &&
         attempt.restart_counts.contains(LauncherOf(process));
}

bool EndedBefore(const Process& earlier, const Process& later) {
  return earlier.end && earlier.host == later.host &&
         earlier.started_unix_us + earlier.end->ended_us <= later.started_unix_us;
}

// Launchers count restarts per node, and not all of them, so the count alone cannot tell.
bool IsOverFor(const Attempt& attempt, const Process& process, std::optional<Rank> rank,
               uint32_t world_size, Micros now) {
  const auto siblings = attempt.restart_counts.find(LauncherOf(process));
  if (siblings != attempt.restart_counts.end() &&
      siblings->second != process.identity.restart_count) {
    return true;
  }
  if (const auto claimants = rank ? attempt.by_rank.find(*rank) : attempt.by_rank.end();
      claimants != attempt.by_rank.end()) {
    for (const Process* other : claimants->second) {
      const bool same_role = other->joined() || other->identity.source == process.identity.source;
      // One that was killed together with its sender has no end.
      const bool replaced =
          other->IsSilent(now) ||
          (other->host == process.host ? EndedBefore(*other, process) : other->end.has_value());
      if (other != &process && same_role && replaced && !other->LeftWithoutJoining()) return true;
    }
  }
  if (attempt.joined == 0 || attempt.ended < attempt.joined) return false;
  if (world_size != 0 && attempt.world_size != 0 && world_size != attempt.world_size) return true;
  // A rank that is merely late starts after the others' end too, but they did not form without it.
  const bool vacant = rank && *rank < attempt.world_size && !attempt.joined_ranks.contains(*rank);
  return !vacant && std::ranges::any_of(attempt.processes, [&](const Process* other) {
    return other->joined() && EndedBefore(*other, process);
  });
}

// Where launchers give no name, only the first group tells two jobs apart.
bool IsStrangerTo(const Attempt& attempt, const Process& process,
                  const GroupAnnouncement* first_group) {
  if (!process.identity.job.empty() || attempt.groups.empty() ||
      attempt.restart_counts.contains(LauncherOf(process)))
    return false;
  if (first_group != nullptr) return !attempt.groups_by_key.contains(first_group->key);
  return attempt.groups.front().announced == attempt.groups.front().members.size();
}

Attempt& AttemptFor(Model& model, const Process& process, std::optional<Rank> rank,
                    uint32_t world_size, const GroupAnnouncement* first_group = nullptr) {
  uint32_t number = 0;
  for (Attempt& attempt : model.AttemptsOfRun()) {
    if (!IsSameJob(attempt, process) || IsStrangerTo(attempt, process, first_group)) continue;
    if (!attempt.retired && !IsOverFor(attempt, process, rank, world_size, model.now))
      return attempt;
    number = attempt.number + 1;
  }
  Attempt& attempt = model.attempts.emplace_back();
  attempt.serial = model.attempts.size() - 1;
  attempt.number = number;
  attempt.active_at = model.now;
  attempt.may_lack_processes = model.may_lack_processes;
  return attempt;
}

void Rename(Process& process, std::optional<Rank> rank) {
  if (process.rank == rank) return;
  if (process.rank) std::erase(process.attempt->by_rank[*process.rank], &process);
  process.rank = rank;
  if (rank) process.attempt->by_rank[*rank].push_back(&process);
}

void Enrol(Process& process, Attempt& attempt) {
  if (process.attempt != &attempt) {
    if (process.attempt != nullptr) {
      Rename(process, std::nullopt);
      std::erase(process.attempt->processes, &process);
      std::erase(process.attempt->gone, &process);
    }
    process.attempt = &attempt;
    attempt.processes.push_back(&process);
    if (process.IsGone()) attempt.gone.push_back(&process);
  }
  attempt.restart_counts[LauncherOf(process)] = process.identity.restart_count;
  if (attempt.job.empty()) attempt.job = process.identity.job;
  if (process.parent != nullptr && !InheritedItsRank(process)) {
    process.parent->has_ranked_child = true;
  }
}

void MarkJoined(Process& process) {
  if (!std::exchange(process.has_joined, true))
    process.attempt->retention = Retention::For(++process.attempt->joined);
}

Attempt* AttemptWithCommunicator(Model& model, const GroupAnnouncement& announcement) {
  if (!announcement.backend->key_is_unique || announcement.ambiguous) return nullptr;
  for (Attempt& attempt : model.AttemptsOfRun()) {
    const auto found = attempt.groups_by_key.find(announcement.key);
    if (found == attempt.groups_by_key.end() || found->second.empty()) continue;
    const std::vector<Member>& members = found->second.front()->members;
    if (announcement.rank < members.size() && members[announcement.rank].process == nullptr) {
      return &attempt;
    }
  }
  return nullptr;
}

std::optional<Rank> DeclaredRank(const GroupAnnouncement& announcement) {
  if (announcement.whole_world) return announcement.rank;
  if (!announcement.members.empty()) return announcement.members[announcement.rank];
  return std::nullopt;
}

// Without PyTorch's word: the launcher's, or else the rank in the first communicator.
Rank GlobalRank(const Process& process, const Group& group, const GroupAnnouncement& announcement) {
  if (const std::optional<Rank> declared = DeclaredRank(announcement)) return *declared;
  if (announcement.parent != nullptr) return announcement.parent->global;
  const auto sibling = std::ranges::find(process.members, &group, &Member::group);
  if (sibling != process.members.end()) {
    // One process holds several ranks, so its launcher's number names none of them.
    if ((*sibling)->group == process.members.front()->group) (*sibling)->global = (*sibling)->rank;
    return announcement.rank;
  }
  if (process.joined()) return *process.rank;
  const std::optional<Rank> label = process.identity.rank;
  const bool label_is_free = label && !process.attempt->joined_ranks.contains(*label);
  return label_is_free ? *label : announcement.rank;
}

Group* GroupFor(Model& model, Attempt& attempt, const GroupAnnouncement& announcement) {
  const auto has_shape = [&](const Group* group) {
    return group->members.size() == announcement.size &&
           (announcement.backend->key_is_unique ||
            group->declared_members == announcement.members);
  };
  std::vector<Group*>& variants = attempt.groups_by_key[announcement.key];
  if (const auto same = std::ranges::find_if(variants, has_shape); same != variants.end())
    return *same;
  // Generations are counted by each process, and one may have used the key without the others.
  for (auto other = attempt.groups_by_key.lower_bound({announcement.key.first, 0});
       !announcement.backend->key_is_unique && other != attempt.groups_by_key.end() &&
       other->first.first == announcement.key.first;
       ++other) {
    for (Group* group : other->second) {
      if (has_shape(group) && group->closed == 0 &&
          group->members[announcement.rank].process == nullptr)
        return group;
    }
  }
  if (!model.Afford(attempt, announcement.size)) return nullptr;
  Group& group = attempt.groups.emplace_back();
  group.serial = attempt.groups.size() - 1;
  group.backend = announcement.backend;
  group.name = announcement.name;
  group.whole_world = announcement.whole_world;
  group.declared_members = announcement.members;
  group.began_at = model.now;
  group.members.resize(announcement.size);
  for (Rank rank = 0; rank < announcement.size; ++rank) {
    group.members[rank].group = &group;
    group.members[rank].rank = rank;
    group.members[rank].global = announcement.members.empty() ? rank : announcement.members[rank];
  }
  variants.push_back(&group);
  if (variants.size() > 1) attempt.contested.insert(announcement.key);
  return &group;
}

// Members 0..n-1 are written in two ways, which must not look like a disagreement.
void Normalise(GroupAnnouncement& announcement) {
  if (announcement.members.size() != announcement.size) announcement.members.clear();
  Rank next = 0;
  if (!announcement.members.empty() &&
      std::ranges::all_of(announcement.members, [&](Rank rank) { return rank == next++; })) {
    announcement.whole_world = true;
  }
  if (announcement.whole_world) announcement.members.clear();
}

bool IsAncestor(const Process& ancestor, const Process& process) {
  const Process* next = process.parent;
  while (next != nullptr && next != &ancestor) next = next->parent;
  return next != nullptr;
}

// A collector that starts late hears from the ranks before their launcher, which reports seldom.
void AdoptChildren(Model& model, Process& parent) {
  constexpr int kPidsSearched = 256;
  auto entry = model.by_host_and_pid.upper_bound({parent.host, parent.pid});
  for (int searched = 0; searched < kPidsSearched && entry != model.by_host_and_pid.end() &&
                         entry->first.first == parent.host;
       ++searched, ++entry) {
    Process& child = *entry->second;
    if (child.parent != nullptr || child.end || child.started_unix_us < parent.started_unix_us ||
        std::ranges::count(child.ancestors, parent.pid) == 0 || IsAncestor(child, parent))
      continue;
    child.parent = &parent;
    parent.has_ranked_child |= child.joined();
  }
}

}  // namespace

void AddProcess(Model& model, Process& process) {
  for (const uint32_t pid : process.ancestors) {
    const auto found = model.by_host_and_pid.find({process.host, pid});
    if (found != model.by_host_and_pid.end() && !found->second->end) {
      process.parent = found->second;
      break;
    }
  }
  AdoptChildren(model, process);
  model.by_host_and_pid[{process.host, process.pid}] = &process;
  ++model.live_processes;
}

void Identify(Model& model, Process& process, Process::Identity identity) {
  if (process.joined()) return;
  process.identity = std::move(identity);
  const std::optional<Rank> rank = process.identity.rank;
  if (!rank || InheritedItsRank(process)) return;
  const bool stays = process.attempt != nullptr && process.attempt->job == process.identity.job;
  Enrol(process, stays ? *process.attempt : AttemptFor(model, process, rank, 0));
  Rename(process, rank);
}

void AddRank(Model& model, Process& process, const std::string& job, Rank rank,
             uint32_t world_size) {
  process.identity = {.rank = rank, .world_size = world_size, .job = job};
  Attempt& attempt = AttemptFor(model, process, rank, world_size);
  Enrol(process, attempt);
  Rename(process, rank);
  MarkJoined(process);
  attempt.world_size = world_size;
  attempt.joined_ranks.insert(rank);
}

Member* AddMember(Model& model, Process& process, GroupAnnouncement announcement) {
  if (announcement.rank >= announcement.size || announcement.size > kMaxGroupSize) return nullptr;
  const bool is_world = announcement.whole_world;
  Normalise(announcement);
  Attempt* attempt_of_alias = nullptr;
  if (const auto alias = model.aliases.find(announcement.key.first); alias != model.aliases.end()) {
    announcement.key.first = alias->second.key;
    attempt_of_alias = alias->second.attempt;
  }
  if (!process.joined()) {
    const std::optional<Rank> declared = DeclaredRank(announcement);
    Attempt* attempt = attempt_of_alias != nullptr ? attempt_of_alias
                                                   : AttemptWithCommunicator(model, announcement);
    Enrol(process, attempt != nullptr
                       ? *attempt
                       : AttemptFor(model, process, declared ? declared : process.identity.rank,
                                    is_world ? announcement.size : 0, &announcement));
  }
  Attempt& attempt = *process.attempt;
  Group* found = GroupFor(model, attempt, announcement);
  if (found == nullptr) return nullptr;
  Group& group = *found;
  group.ambiguous |= announcement.ambiguous;
  if (group.ambiguous && attempt.contested.contains(announcement.key)) {
    for (Group* variant : attempt.groups_by_key[announcement.key])
      StopChecking(*variant, Unchecked::kUnclearGroup);
  }
  group.timeout = std::max(group.timeout, announcement.timeout);

  Member& member = group.members[announcement.rank];
  if (member.process != nullptr) {
    group.duplicates.push_back({announcement.rank, &process});
    StopChecking(group, Unchecked::kUnclearGroup);
    attempt.contested.insert(announcement.key);
    return nullptr;
  }
  member.global = GlobalRank(process, group, announcement);
  member.process = &process;
  member.gaps_before = process.gaps;
  ++group.announced;
  if (!process.joined() || is_world) Rename(process, member.global);
  MarkJoined(process);
  if (is_world) attempt.world_size = announcement.size;
  attempt.joined_ranks.insert(member.global);
  process.members.push_back(&member);
  return &member;
}

}  // namespace lockstep
