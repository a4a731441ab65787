#pragma once

#include <deque>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "collector/sources/dumps/dump.h"
#include "collector/sources/dumps/file_name.h"

namespace lockstep::dumps {

struct DumpFile {
  std::filesystem::path path;
  FileName name;
  size_t fingerprint = 0;  // Of its bytes.
  Dump dump;
};

// The dumps of one run of one job.
struct Job {
  std::filesystem::path folder;
  std::string series;
  std::map<Rank, const DumpFile*> files;
  uint32_t stated_world_size = 0;
  // On its hosts' clocks, which only tell one run from another. All 0 if no call is listed.
  Micros first_us = 0;
  Micros last_us = 0;
  Micros may_last_until_us = 0;

  uint32_t WorldSize() const;
};

// Finds each file's rank and job, newest job first. `remarks` gains a sentence for each file that
// is left out, copies apart, and for each rank that does not come from a name.
std::vector<Job> SortIntoJobs(const std::deque<DumpFile>& files, const Catalogue& catalogue,
                              std::vector<std::string>& remarks);

}  // namespace lockstep::dumps
