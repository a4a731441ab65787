#include "interpose/attach/discovery.h"

#include <fmt/core.h>
#include <unistd.h>

#include <filesystem>
#include <set>

#include "interpose/attach/access.h"
#include "proto/format.h"

namespace lockstep::attach {
namespace {

using Pids = std::set<pid_t>;

[[noreturn]] void RefuseAccess(pid_t pid) {
  const Obstacle obstacle = ExplainRefusal(Restrictions::Here(), OwnerOf(pid) == geteuid());
  throw InputError(
      fmt::format("process {} cannot be read, because {}. {}", pid, obstacle.cause, obstacle.fix));
}

// Ray's agents have no such loop, and a worker or an actor without a task has nothing inside it.
bool IsBusyRayWorker(const Target& target) {
  constexpr FunctionName kTaskLoop{"main_loop", "ray/_private/worker.py"};
  if (!target.python) return false;
  const ObjectReader& reader = target.python->reader();
  return std::ranges::any_of(target.python->Threads(), [&](const InterpreterThread& thread) {
    const uintptr_t top = TopFrame(reader, thread.state);
    const uintptr_t loop = FindFrame(reader, top, kTaskLoop);
    return loop != 0 && loop != top;
  });
}

// A process that is closed to us may not show its libraries either, but it shows its command.
bool IsHiddenPython(pid_t pid) {
  const std::string command = ReadWhole(FolderOf(pid) + "/cmdline");
  const std::filesystem::path program = command.substr(0, command.find('\0'));
  return program.filename().string().starts_with("python") && RemoteMemory(pid).IsRefused();
}

int MeritOf(const Identity& identity) {
  return identity.joined ? 2 : identity.communicates ? 1 : 0;
}

// A loader worker has its rank's variables and, if it was forked, its memory too.
bool HasPlaceOf(const Identity& descendant, const Identity& ancestor) {
  const auto is_same = [](const std::optional<Place>& own, const std::optional<Place>& theirs) {
    return !own || (theirs && theirs->rank == own->rank && theirs->world_size == own->world_size);
  };
  return is_same(descendant.joined, ancestor.joined) &&
         (ancestor.joined || is_same(descendant.launched, ancestor.launched)) &&
         MeritOf(descendant) <= MeritOf(ancestor);
}

class JobFinder {
 public:
  JobFinder() : processes_(ListProcesses()) {
    processes_.erase(getpid());
    for (const auto& [pid, status] : processes_) children_[status.parent].push_back(pid);
  }

  std::vector<FoundJob> OfUser() {
    const uid_t user = geteuid();
    Pids pids;
    for (const auto& [pid, status] : processes_) {
      if (user == 0 || OwnerOf(pid) == user) pids.insert(pid);
    }
    Examine(pids);
    std::vector<FoundJob> jobs = SortIntoJobs(ChooseRanks(pids, {}));
    if (!jobs.empty()) return jobs;
    if (!refused_.empty()) RefuseAccess(*refused_.begin());
    if (const auto hidden = std::ranges::find_if(pids, IsHiddenPython); hidden != pids.end())
      RefuseAccess(*hidden);
    return jobs;
  }

  std::vector<FoundJob> Under(const std::vector<pid_t>& roots) {
    Pids pids;
    for (const pid_t root : roots) {
      if (!processes_.contains(root)) {
        throw InputError(fmt::format(
            "there is no process {} here; give the pid of a rank or of its launcher, or none",
            root));
      }
      AddWithDescendants(root, pids);
    }
    Examine(pids);
    Pids ranks = ChooseRanks(pids, roots);
    if (ranks.empty()) {
      if (!refused_.empty()) RefuseAccess(*refused_.begin());
      for (const pid_t root : roots) {
        if (RemoteMemory(root).IsRefused()) RefuseAccess(root);
      }
    }
    AddPeers(pids, ranks);
    return SortIntoJobs(ranks);
  }

 private:
  void AddWithDescendants(pid_t root, Pids& pids) {
    for (std::vector<pid_t> left{root}; !left.empty();) {
      const pid_t pid = left.back();
      left.pop_back();
      if (processes_.contains(pid) && pids.insert(pid).second)
        left.insert(left.end(), children_[pid].begin(), children_[pid].end());
    }
  }

  // Nearest first.
  std::vector<pid_t> AncestorsOf(pid_t pid) const {
    std::vector<pid_t> ancestors;
    while (ancestors.size() < processes_.size() &&
           processes_.contains(pid = processes_.at(pid).parent)) {
      ancestors.push_back(pid);
    }
    return ancestors;
  }

  void Examine(const Pids& pids) {
    for (const pid_t pid : pids) {
      if (examined_.contains(pid) || processes_.at(pid).has_ended()) continue;
      auto target = std::make_unique<Target>(pid);
      Identity identity = Identity::Of(*target);
      if (target->pages.IsRefused()) {
        if (identity.communicates) refused_.insert(pid);
      } else if (target->python || identity.communicates || !target->python_problem.empty()) {
        target->pages.Forget();
        examined_[pid] = {std::move(target), std::move(identity), processes_.at(pid).parent,
                          children_[pid]};
      }
    }
  }

  const Identity& IdentityOf(pid_t pid) const { return examined_.at(pid).identity; }

  // Slurm and torchrun number a launcher or a wrapper as they do a rank.
  Pids ChooseRanks(const Pids& pids, const std::vector<pid_t>& roots) const {
    Pids placed;
    Pids unplaced;
    for (const pid_t pid : pids) {
      if (!examined_.contains(pid)) continue;
      const std::optional<Place> place = IdentityOf(pid).place();
      if (place && (IdentityOf(pid).joined || place->world_size != 1)) {
        placed.insert(pid);
      } else if (IsBusyRayWorker(*examined_.at(pid).target) ||
                 (roots.size() > 1 && std::ranges::count(roots, pid) > 0)) {
        unplaced.insert(pid);
      }
    }
    const Pids& candidates = placed.empty() ? unplaced : placed;
    Pids ranks = candidates;
    for (const pid_t pid : candidates) {
      const std::vector<pid_t> ancestors = AncestorsOf(pid);
      const auto is_helped = [&](pid_t ancestor) {
        return candidates.contains(ancestor) && HasPlaceOf(IdentityOf(pid), IdentityOf(ancestor));
      };
      if (std::ranges::any_of(ancestors, is_helped)) {
        ranks.erase(pid);
        continue;
      }
      for (const pid_t ancestor : ancestors) {
        if (candidates.contains(ancestor) && !IdentityOf(ancestor).joined) ranks.erase(ancestor);
      }
    }
    return ranks;
  }

  // The nearest ancestor that was not given the rank's own number.
  pid_t LauncherOf(pid_t rank) const {
    const std::string number = IdentityOf(rank).Variable("RANK");
    for (const pid_t ancestor : AncestorsOf(rank)) {
      if (number.empty() || InitialVariables(ancestor)["RANK"] != number) return ancestor;
    }
    return rank;
  }

  // The job of a rank that was given by its own pid has other ranks.
  void AddPeers(const Pids& given, Pids& ranks) {
    std::set<std::string> jobs;
    Pids pids = given;
    for (const pid_t rank : ranks) {
      if (IdentityOf(rank).job.empty() || given.contains(LauncherOf(rank))) continue;
      jobs.insert(IdentityOf(rank).job);
      AddWithDescendants(LauncherOf(rank), pids);
    }
    if (jobs.empty()) return;
    Examine(pids);
    const Pids chosen = ChooseRanks(pids, {});
    std::erase_if(ranks, [&](pid_t rank) { return !chosen.contains(rank); });
    for (const pid_t rank : chosen) {
      if (jobs.contains(IdentityOf(rank).job)) ranks.insert(rank);
    }
  }

  std::vector<FoundJob> SortIntoJobs(const Pids& ranks) {
    // A rank may not have learnt its job's name yet, which its siblings have.
    std::map<pid_t, std::string> names_by_parent;
    for (const pid_t pid : ranks) {
      const FoundRank& rank = examined_.at(pid);
      if (!rank.identity.job.empty()) names_by_parent[rank.parent] = rank.identity.job;
    }
    std::map<std::string, FoundJob> by_name;
    for (const pid_t pid : ranks) {
      FoundRank& rank = examined_.at(pid);
      if (rank.identity.job.empty()) rank.identity.job = names_by_parent[rank.parent];
      // Containers each have their own ports.
      std::error_code error;
      const std::string network = std::filesystem::read_symlink(FolderOf(pid) + "/ns/net", error);
      const std::string& job = rank.identity.job;
      by_name[job.empty() ? std::to_string(rank.parent) : job + network].ranks.push_back(
          std::move(rank));
    }
    std::vector<FoundJob> jobs;
    for (auto& [name, job] : by_name) {
      job.is_whole = refused_.empty();
      jobs.push_back(std::move(job));
    }
    return jobs;
  }

  std::map<pid_t, ProcessStatus> processes_;
  std::map<pid_t, std::vector<pid_t>> children_;
  std::map<pid_t, FoundRank> examined_;
  Pids refused_;
};

}  // namespace

std::vector<FoundJob> FindJobs(const std::vector<pid_t>& pids) {
  JobFinder finder;
  return pids.empty() ? finder.OfUser() : finder.Under(pids);
}

}  // namespace lockstep::attach
