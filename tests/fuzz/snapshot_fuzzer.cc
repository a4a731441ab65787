#include <cstddef>
#include <cstdint>

#include "collector/sources/snapshots/analysis.h"
#include "collector/sources/snapshots/watched_job.h"
#include "proto/format.h"

// The input is the message alone, since a fuzzer would never get past a file's checksum.
extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  lockstep::Engine engine;
  std::deque<lockstep::pb::Snapshot> snapshots(1);
  if (!snapshots.front().ParseFromArray(data, static_cast<int>(size))) return 0;
  try {
    lockstep::snapshots::Validate(snapshots.front());
    lockstep::AnalyseSnapshots(snapshots, {}, engine);
  } catch (const lockstep::InputError&) {
  }
  return 0;
}
