// Finds a job's ranks among its launchers, wrappers and loader workers.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "interpose/attach/identity.h"

namespace lockstep::attach {

struct FoundRank {
  std::unique_ptr<Target> target;
  Identity identity;
  pid_t parent = 0;
  std::vector<pid_t> children;
};

struct FoundJob {
  std::vector<FoundRank> ranks;  // By pid.
  bool is_whole = false;         // No rank that runs on this host was passed over.
};

// The jobs that the processes are ranks or ancestors of, or with no pids, the user's. Throws
// InputError for a process that does not exist, or that may not be read.
std::vector<FoundJob> FindJobs(const std::vector<pid_t>& pids);

}  // namespace lockstep::attach
