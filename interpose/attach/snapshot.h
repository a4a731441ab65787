// What `lockstep attach` does to a job. It only reads: no signal is sent, and nothing is injected.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <string>
#include <vector>

#include "proto/snapshot.pb.h"

namespace lockstep::attach {

// A line for each job, with the command that chooses it. They hold the jobs' own text, unescaped.
struct SeveralJobs {
  std::vector<std::string> lines;
};

// Watches the job that the processes are ranks or ancestors of, or with no pids, the user's. It has
// no processes if there is none. Throws SeveralJobs, or InputError if it may not be read.
pb::Snapshot TakeSnapshot(const std::vector<pid_t>& pids, std::chrono::milliseconds watch_for);

}  // namespace lockstep::attach
