// Decides which files' runs are one run of one job.
#pragma once

#include <deque>
#include <vector>

#include "collector/sources/logs/reader.h"

namespace lockstep::logs {

struct Job {
  std::vector<const Run*> runs;  // At most one from each file.
  bool was_rerun = false;

  bool HasTrouble() const;
  Stamp LastTrouble() const;
};

// The newest first, as far as that is known. Copies are left out, and so is all past kMaxJobs.
std::vector<Job> SortIntoJobs(const std::deque<LogFile>& files, size_t& left_out);

}  // namespace lockstep::logs
