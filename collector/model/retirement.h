#pragma once

#include "collector/model/model.h"

// Keeps a collector that serves job after job from growing by each job's calls and groups.
namespace lockstep {

// Its processes have all ended an hour ago, or have not been heard from for a day.
bool IsDueToRetire(const Model& model, const Attempt& attempt);
// Leaves the attempt and its processes with little more than their names. It is checked no more.
void Retire(Model& model, Attempt& attempt);

}  // namespace lockstep
