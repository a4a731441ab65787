#pragma once

#include <deque>
#include <string>
#include <vector>

#include "collector/engine/engine.h"
#include "proto/snapshot.pb.h"

namespace lockstep {

// For snapshots that have been validated. `remarks` say which files were left out. Throws
// InputError if no snapshot holds a rank.
Report AnalyseSnapshots(const std::deque<pb::Snapshot>& taken, std::vector<std::string> remarks,
                        Engine& engine);

}  // namespace lockstep
