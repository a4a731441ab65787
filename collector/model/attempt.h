#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <map>
#include <set>
#include <string>
#include <unordered_map>
#include <utility>
#include <vector>

#include "collector/model/process.h"

namespace lockstep {

struct Model;

struct Interruption {
  uint32_t signal = 0;
  Micros at = 0;
};

// One run of a job's processes, from a start or a restart. Calls never match across attempts.
struct Attempt {
  using Launcher = std::pair<std::string, uint32_t>;  // Host and pid.
  using GroupKey = std::pair<uint64_t, uint32_t>;     // Key and generation.

  uint32_t serial = 0;  // Among all attempts of all jobs.
  std::string job;
  uint32_t number = 0;  // Within the job.
  bool frozen = false;  // lockstep has ended it, or it is retired. Its findings stay as they are.
  bool retired = false;
  Model* model = nullptr;
  size_t places = 0;                         // Its share of Model::places.
  std::optional<Interruption> interruption;  // Received by a `lockstep run` that relays it.
  bool may_lack_processes = false;           // A rank without records may only have no file here.

  // Those that joined a group, and those that their launcher gave a rank.
  std::vector<Process*> processes;
  std::unordered_map<Rank, std::vector<Process*>> by_rank;
  std::map<Launcher, uint32_t> restart_counts;
  uint32_t world_size = 0;
  uint32_t joined = 0;
  uint32_t ended = 0;
  std::set<Rank> joined_ranks;

  std::deque<Group> groups;
  // More than one where processes announce one key with different sizes or members.
  std::map<GroupKey, std::vector<Group*>> groups_by_key;
  std::map<uint64_t, uint64_t> key_aliases;

  // What the checks should look at, so that a healthy job costs them nothing.
  Micros active_at = 0;
  std::set<GroupKey> contested;
  std::vector<Channel*> unsettled;
  std::vector<Channel*> diverged;
  std::vector<std::pair<Channel*, uint64_t>> differing_keys;    // With the key source.
  std::map<std::pair<Hazard::Type, uint64_t>, Hazard> hazards;  // By type and place.
  std::vector<Process*> gone;
  std::vector<Group*> closing;

  // Calls kept per rank and channel behind the slowest member, and at most ahead of it.
  size_t window = 0;
  size_t max_lead = 0;

  void CountJoinedProcess() {
    constexpr size_t kKeptCalls = 1'000'000;
    ++joined;
    window = std::clamp<size_t>(kKeptCalls / joined, 64, 4096);
    max_lead = std::clamp<size_t>(8 * kKeptCalls / joined, 8192, size_t{1} << 18);
  }
};

}  // namespace lockstep
