#pragma once

#include "collector/model/model.h"
#include "collector/sources/logs/census.h"

namespace lockstep::logs {

// States a job that only its logs speak of. Returns what they cannot show.
std::vector<std::string> StateJob(const Job& job, const Census& census, const std::string& name,
                                  Model& model);

// Whether the logs tell of the hang that this attempt's snapshots were taken in.
bool IsOfSnapshots(const Job& job, const Census& census, const Attempt& attempt);
void StateBesideSnapshots(const Census& census, Attempt& attempt, Model& model);

}  // namespace lockstep::logs
