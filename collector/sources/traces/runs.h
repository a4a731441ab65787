#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "collector/sources/traces/stream.h"

namespace lockstep {

// Streams whose records may bear on each other: a collector's, those of collectors that took over
// from it or served the job's other hosts, and their senders'. Senders that no collector served
// make one run together, in which the engine tells jobs apart.
struct TraceRun {
  std::vector<TraceStream*> collectors;
  std::vector<TraceStream*> senders;
  std::map<uint64_t, TraceStream*> sender_of_process;  // Only where there are collectors.
};

// Collectors' runs come first, from the earliest. The streams are left unread.
std::vector<TraceRun> SortIntoRuns(std::vector<TraceStream>& streams);

}  // namespace lockstep
