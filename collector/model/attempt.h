#pragma once

#include <deque>
#include <list>
#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <vector>

#include "collector/model/process.h"

namespace lockstep {

struct Interruption {
  uint32_t signal = 0;
  Micros at = 0;
};

// How many calls a channel keeps behind its slowest member, and at most ahead of it.
struct Retention {
  size_t behind = 0;
  size_t ahead = 0;

  static Retention For(size_t processes) {
    constexpr size_t kKeptCalls = 1'000'000;
    return {std::clamp<size_t>(kKeptCalls / processes, 64, 4096),
            std::clamp<size_t>(8 * kKeptCalls / processes, 8192, size_t{1} << 18)};
  }
};

struct WantedCounts {
  uint64_t process = 0;
  uint64_t position = 0;
};

// One run of a job's processes, from a start or a restart. Calls never match across attempts.
struct Attempt {
  using Launcher = std::pair<std::string, uint32_t>;  // Host and pid.
  using GroupKey = std::pair<uint64_t, uint32_t>;     // Key and generation.

  uint32_t serial = 0;  // Among all attempts of all jobs.
  std::string job;
  JobName name;
  bool shares_name = false;  // An earlier job had the same.
  uint32_t number = 0;       // Within the job.
  bool frozen = false;  // lockstep has ended it, or it is retired. Its findings stay as they are.
  bool retired = false;
  size_t budget_used = 0;                    // Its share of Model::budget_used.
  std::optional<Interruption> interruption;  // Received by a `lockstep run` that relays it.
  bool may_lack_processes = false;           // A rank without records may only have no file here.
  bool has_snapshots = false;
  Micros announced_at = 0;  // When a process last announced a group.
  Micros behind_at = 0;     // When its records were last waiting to be read.

  // Those that joined a group, and those that their launcher gave a rank.
  std::vector<Process*> processes;
  std::unordered_map<Rank, std::vector<Process*>> by_rank;
  std::map<Launcher, uint32_t> restart_counts;
  uint32_t world_size = 0;
  uint32_t joined = 0;
  uint32_t ended = 0;
  std::set<Rank> joined_ranks;
  uint32_t worlds = 1;
  std::string launch;

  std::list<Group> groups;
  std::unordered_map<uint32_t, std::list<Group>::iterator> groups_by_serial;
  uint32_t groups_made = 0;
  std::deque<uint32_t> closed_groups;  // Done with, and the next to be released.
  std::list<Group> released_groups;    // Kept only for an observer, which may point into them.
  uint64_t calls_in_released_groups = 0;
  // More than one where processes announce one key with different sizes or members.
  std::map<GroupKey, std::vector<Group*>> groups_by_key;
  Retention retention;
  JobRoutine routine;
  std::map<Unchecked, uint64_t> unchecked_calls;  // That no group accounts for.
  std::map<uint32_t, WorldPace> paces;            // By world.

  // What the checks should look at, so that a healthy job costs them nothing.
  Micros active_at = 0;
  Micros oldest_wait = -1;  // At most, of the processes that have reported since the last check.
  std::set<GroupKey> contested;
  std::vector<Channel*> unsettled;
  std::vector<Channel*> unsettled_pairs;
  std::vector<const Channel*> notable;  // With a divergence, differing keys or a hazard.
  std::vector<Process*> gone;
  std::vector<Process*> faulted;
  std::vector<Group*> closing;
  std::vector<WantedCounts> wanted_counts;  // Until the next check has passed them on.
  std::unique_ptr<JobTestimony> testimony;

  bool HasEnded() const { return joined > 0 ? ended >= joined : gone.size() >= processes.size(); }
  // Whether `member.global` is right even while no process has announced the member.
  bool KnowsGlobalRank(const Member& member) const;
  // A wrapper script or an earlier process may have carried the same rank. Null if none was seen.
  const Process* ProcessOf(Rank rank) const;
  // The member's process, or else the one that should announce it.
  const Process* ProcessOf(const Member& member) const;
  // Ranks of its first group that no record speaks of, if they may only lack a file.
  Ranks UnrecordedRanks() const;
  // Adds up the calls that were not compared with every other member's.
  void CountUnchecked(std::map<Unchecked, uint64_t>& calls) const;
  void CountUnchecked(const Group& group, std::map<Unchecked, uint64_t>& calls) const;
};

}  // namespace lockstep
