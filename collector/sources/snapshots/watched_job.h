#pragma once

#include <deque>
#include <map>
#include <string>
#include <vector>

#include "collector/model/units.h"
#include "proto/snapshot.pb.h"

namespace lockstep::snapshots {

// The snapshots of one job, from all its hosts.
struct WatchedJob {
  struct Seen {
    const pb::Snapshot* snapshot = nullptr;
    const pb::WatchedProcess* process = nullptr;
  };

  std::string name;
  std::map<Rank, Seen> ranks;
  uint32_t world_size = 0;
  Micros taken_at_us = 0;
  bool has_all_launched = false;  // Any other rank was never started.
  Ranks retaken;                  // An older snapshot of these is left out.
  std::vector<std::string> unseen_hosts;
};

// Throws InputError, with a phrase that follows the file's name, for what `attach` never writes.
void Validate(const pb::Snapshot& snapshot);

std::vector<WatchedJob> SortIntoJobs(const std::deque<pb::Snapshot>& snapshots);

}  // namespace lockstep::snapshots
