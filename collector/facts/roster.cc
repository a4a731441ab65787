#include "collector/facts/roster.h"

#include <algorithm>
#include <utility>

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
         earlier.started_host_us + earlier.end->ended_us <= later.started_host_us;
}

// Its launcher started it while another of this attempt ran, so only its records are late.
bool RanBesideSiblingIn(const Attempt& attempt, const Process& process) {
  const auto sibling = std::ranges::find_if(attempt.processes, [&](const Process* other) {
    return other->ancestors == process.ancestors && other->host == process.host && other->joined();
  });
  return !process.ancestors.empty() && sibling != attempt.processes.end() && (*sibling)->end &&
         !EndedBefore(**sibling, process);
}

// Launchers count restarts per node, and not all of them, so the count alone cannot tell.
bool IsOverFor(const Attempt& attempt, const Process& process, std::optional<Rank> rank,
               uint32_t world_size, Micros now) {
  const auto siblings = attempt.restart_counts.find(LauncherOf(process));
  if (siblings != attempt.restart_counts.end() &&
      siblings->second != process.identity.restart_count) {
    return true;
  }
  // The word of its predecessor on this host may still be on its way.
  if (siblings == attempt.restart_counts.end() && attempt.ended > 0 &&
      std::ranges::all_of(attempt.restart_counts, [&](const auto& other) {
        return other.second < process.identity.restart_count;
      })) {
    return true;
  }
  if (const auto claimants = rank ? attempt.by_rank.find(*rank) : attempt.by_rank.end();
      claimants != attempt.by_rank.end()) {
    for (const Process* other : claimants->second) {
      // One that never joined may have been a probe. One that was killed together with its sender
      // has no end.
      const bool replaced =
          other->IsSilent(now) ||
          (other->host == process.host ? EndedBefore(*other, process)
                                       : other->end && !RanBesideSiblingIn(attempt, process));
      if (other->joined() && replaced) return true;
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

// A port alone does not show that: unrelated jobs use the same default, each on its own host.
bool SharesRendezvous(const Group& group, const Process& process,
                      const GroupAnnouncement& announcement) {
  if (announcement.store_host.empty()) return true;
  const bool by_loopback = announcement.store_host == kLoopback;
  if (by_loopback && !group.loopback_host.empty()) return group.loopback_host == process.host;
  if (!by_loopback && !group.store_host.empty()) return group.store_host == announcement.store_host;
  // The store's own host may call it localhost.
  return announcement.rank < group.members.size() &&
         group.members[announcement.rank].process == nullptr;
}

// Without a name that is the job's alone, it takes a common launcher or a shared rendezvous.
bool IsStrangerTo(const Attempt& attempt, const Process& process,
                  const GroupAnnouncement* first_group) {
  const Process::Identity& identity = process.identity;
  if ((!identity.job.empty() && !identity.job_is_allocation) ||
      attempt.restart_counts.contains(LauncherOf(process)) ||
      (!identity.launch.empty() && identity.launch == attempt.launch)) {
    return false;
  }
  if (first_group == nullptr) return true;
  const auto variants = attempt.groups_by_key.find(first_group->key);
  return variants == attempt.groups_by_key.end() ||
         std::ranges::none_of(variants->second, [&](const Group* group) {
           return SharesRendezvous(*group, process, *first_group);
         });
}

// The attempt has this group with the announced rank's place free, and such a peer in it.
template <typename Predicate>
bool HasVacancyBeside(const Attempt& attempt, const GroupAnnouncement& first_group,
                      Predicate is_such_a_peer) {
  const auto variants = attempt.groups_by_key.find(first_group.key);
  if (variants == attempt.groups_by_key.end()) return false;
  return std::ranges::any_of(variants->second, [&](const Group* group) {
    return group->members.size() == first_group.size &&
           group->members[first_group.rank].process == nullptr &&
           std::ranges::any_of(group->members, [&](const Member& member) {
             return member.process != nullptr && is_such_a_peer(*member.process);
           });
  });
}

// A member that is still running waits there for this one.
bool IsAwaitedIn(const Attempt& attempt, const Process& process,
                 const GroupAnnouncement& first_group, Micros now) {
  const auto siblings = attempt.restart_counts.find(LauncherOf(process));
  const bool has_siblings = siblings != attempt.restart_counts.end();
  const uint32_t restarts = process.identity.restart_count;
  if (has_siblings && siblings->second != restarts) return false;
  return HasVacancyBeside(attempt, first_group, [&](const Process& peer) {
    return !peer.IsGone() && !peer.IsSilent(now) &&
           (has_siblings || peer.identity.restart_count == restarts);
  });
}

// The others got past the group's forming, so they met somebody in its place.
bool IsMissingFrom(const Attempt& attempt, const Process& process,
                   const GroupAnnouncement& first_group) {
  return !attempt.retired && HasVacancyBeside(attempt, first_group, [&](const Process& peer) {
    return peer.end && peer.end->exit_code == 0U && peer.joins.empty() &&
           peer.identity.restart_count == process.identity.restart_count &&
           !EndedBefore(peer, process);
  });
}

// In a test suite a world may be larger than the last, so that its own rank shows no predecessor.
bool FollowsWorldIn(const Attempt& attempt, const Process& process,
                    const GroupAnnouncement& first_group) {
  if (!first_group.whole_world || attempt.ended == 0 ||
      attempt.groups_by_key.contains(first_group.key) || GoesByLauncherRank(process, first_group))
    return false;
  return std::ranges::any_of(attempt.gone, [&](const Process* other) {
    return other->joined() && other->rank < first_group.size && EndedBefore(*other, process);
  });
}

Attempt& AttemptFor(Model& model, const Process& process, std::optional<Rank> rank,
                    uint32_t world_size, const GroupAnnouncement* first_group = nullptr) {
  uint32_t number = 0;
  Attempt* first_fitting = nullptr;
  for (Attempt& attempt : model.AttemptsOfRun()) {
    if (!IsSameJob(attempt, process) || IsStrangerTo(attempt, process, first_group)) continue;
    if (first_group != nullptr && (IsAwaitedIn(attempt, process, *first_group, model.now) ||
                                   IsMissingFrom(attempt, process, *first_group)))
      return attempt;
    if (attempt.retired || IsOverFor(attempt, process, rank, world_size, model.now) ||
        (first_group != nullptr && FollowsWorldIn(attempt, process, *first_group))) {
      number = attempt.number + 1;
      continue;
    }
    // Until they met, each launcher's processes may have been kept apart.
    if (first_group != nullptr && attempt.groups_by_key.contains(first_group->key)) return attempt;
    if (first_fitting == nullptr) first_fitting = &attempt;
  }
  if (first_fitting != nullptr) return *first_fitting;
  Attempt& attempt = AddAttempt(model, "");
  attempt.number = number;
  return attempt;
}

void Enrol(Process& process, Attempt& attempt) {
  if (process.attempt != &attempt) {
    if (process.attempt != nullptr) {
      Rename(process, std::nullopt);
      std::erase(process.attempt->processes, &process);
      std::erase(process.attempt->gone, &process);
      // Or its launcher's next process would take this attempt for an earlier life.
      const Attempt::Launcher launcher = LauncherOf(process);
      if (std::ranges::none_of(process.attempt->processes, [&](const Process* other) {
            return other->host == process.host && LauncherOf(*other) == launcher;
          })) {
        process.attempt->restart_counts.erase(launcher);
      }
    }
    process.attempt = &attempt;
    attempt.processes.push_back(&process);
    if (process.IsGone()) attempt.gone.push_back(&process);
  }
  attempt.restart_counts[LauncherOf(process)] = process.identity.restart_count;
  if (attempt.job.empty()) attempt.job = process.identity.job;
  if (attempt.launch.empty()) attempt.launch = process.identity.launch;
  if (process.parent != nullptr && !InheritedItsRank(process)) {
    process.parent->has_ranked_child = true;
  }
}

// NCCL's ids are unique, so one shows the job whatever the launchers say.
Attempt* AttemptWithCommunicator(Model& model, const GroupAnnouncement& announcement) {
  if (!announcement.backend->key_is_unique || announcement.ambiguous) return nullptr;
  for (Attempt& attempt : model.AttemptsOfRun()) {
    const auto found = attempt.groups_by_key.find(announcement.key);
    if (found == attempt.groups_by_key.end() || found->second.empty()) continue;
    const std::vector<Member>& members = found->second.front()->members;
    if (announcement.rank < members.size() && members[announcement.rank].process == nullptr)
      return &attempt;
  }
  return nullptr;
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
    if (child.parent != nullptr || child.end || child.started_host_us < parent.started_host_us ||
        std::ranges::count(child.ancestors, parent.pid) == 0 || IsAncestor(child, parent))
      continue;
    child.parent = &parent;
    parent.has_ranked_child |= child.joined();
  }
}

}  // namespace

Attempt& AddAttempt(Model& model, const std::string& job) {
  Attempt& attempt = model.attempts.emplace_back();
  attempt.serial = model.attempts.size() - 1;
  attempt.job = job;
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

void MarkJoined(Process& process) {
  if (!std::exchange(process.has_joined, true))
    process.attempt->retention = Retention::For(++process.attempt->joined);
}

void AddProcess(Model& model, Process& process) {
  ++model.processes_seen;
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

void EnrolByFirstGroup(Model& model, Process& process, const GroupAnnouncement& announcement,
                       Attempt* known) {
  if (known == nullptr) known = AttemptWithCommunicator(model, announcement);
  if (known == nullptr) {
    const std::optional<Rank> declared = announcement.DeclaredRank();
    const bool is_job = announcement.whole_world && !GoesByLauncherRank(process, announcement);
    known = &AttemptFor(model, process,
                        is_job || !process.identity.rank ? declared : process.identity.rank,
                        is_job ? announcement.size : 0, &announcement);
  }
  Enrol(process, *known);
}

bool GoesByLauncherRank(const Process& process, const GroupAnnouncement& world) {
  return process.identity.rank && process.identity.world_size > world.size &&
         !InheritedItsRank(process);
}

}  // namespace lockstep
