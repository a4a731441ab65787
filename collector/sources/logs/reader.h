// Gives each line of a file to the readers that it concerns, and tells the file's runs apart.
#pragma once

#include <deque>

#include "collector/sources/logs/run.h"
#include "collector/sources/logs/unpacking.h"

namespace lockstep::logs {

struct LogFile {
  std::deque<Run> runs;  // Oldest first. None if the file is no job's log.
  size_t runs_dropped = 0;
};

// `communicators` is as NcclReader's. Throws InputError as ReadLines does.
LogFile ReadLog(ByteStream& stream, const std::string& name, size_t& communicators);

}  // namespace lockstep::logs
