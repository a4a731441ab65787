// Follows captured collectives from a capture to its graph, to its executable, to each launch.
#pragma once

#include <cstdint>
#include <memory>

#include "interpose/nccl/communicator.h"

namespace lockstep {

void NoteCapturedCollective(Session& session, uint64_t capture,
                            const std::shared_ptr<Communicator>& communicator, ncclComm_t handle);

}  // namespace lockstep
