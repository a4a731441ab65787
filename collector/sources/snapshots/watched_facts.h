#pragma once

#include "collector/model/model.h"
#include "collector/sources/snapshots/watched_job.h"

namespace lockstep::snapshots {

// Throws InputError past the limits of a job's dumps.
void StateFacts(const WatchedJob& job, Model& model);

}  // namespace lockstep::snapshots
