// Keeps a collector that serves job after job from growing by each job's calls and groups.
#pragma once

#include "collector/model/model.h"

namespace lockstep {

// Lets go of the calls of groups that all members have closed, level with each other.
void ReleaseClosedGroups(Attempt& attempt);

bool IsDueToRetire(const Model& model, const Attempt& attempt);

// Leaves the attempt and its processes with little more than their names. It is checked no more.
void Retire(Model& model, Attempt& attempt);

}  // namespace lockstep
