#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "proto/wire.pb.h"

// Works out, from a launcher's variables, where a job's nodes find their one collector.
namespace lockstep {

// For a process that srun, or a launcher that sets RANK, started beside others like it.
std::optional<pb::CollectorAddress> CollectorOfTasks();
// For a worker of a torchrun that spans nodes.
std::optional<pb::CollectorAddress> CollectorOfNodes();

// "gpu07" for "gpu[07-10,12],cpu1".
std::string FirstSlurmNode(std::string_view list);

}  // namespace lockstep
