// Keeps a collector that serves job after job from growing by each job's calls and groups.
#pragma once

#include <vector>

#include "collector/model/model.h"

namespace lockstep {

// Lets go of groups that all members have closed, level with each other.
void ReleaseClosedGroups(Model& model, Attempt& attempt);

bool IsDueToRetire(const Model& model, const Attempt& attempt);

// Leaves the attempt with little more than its name. It is checked no more.
void Retire(Model& model, Attempt& attempt);

// Drops the processes of retired attempts, and those of none that ended long ago. Returns their
// ids.
std::vector<uint64_t> ForgetProcesses(Model& model);

}  // namespace lockstep
