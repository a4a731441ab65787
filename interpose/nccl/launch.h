// Calls that take a position. Inside a NCCL group they wait for its outermost end, as in NCCL.
#pragma once

#include <functional>
#include <memory>

#include "interpose/nccl/communicator.h"
#include "interpose/nccl/hook.h"
#include "interpose/ring/events.h"

namespace lockstep {

ncclResult_t Launch(const NcclHook& hook, ncclComm_t comm, cudaStream_t stream,
                    const CallFacts& facts);

// A call that blocks the host until all members have made it.
ncclResult_t Control(const NcclHook& hook, ncclComm_t comm, Operation operation);

ncclResult_t EndGroup(const NcclHook& hook);
ncclResult_t SimulateGroup(const NcclHook& hook);

// Runs `then` with the result that decides a call: `result` now, or that of the open group's end.
void WhenLaunched(Session& session, ncclResult_t result, std::function<void(ncclResult_t)> then);

// What a captured graph holds for one communicator.
struct CapturedCalls {
  std::shared_ptr<Communicator> communicator;
  ncclComm_t handle;
  uint64_t collectives;
};

// Records a launch of such a graph, which `forward` makes. It returns whether that succeeded.
void LaunchGraph(Session& session, std::span<const CapturedCalls> graph, cudaStream_t stream,
                 const std::function<bool()>& forward);

}  // namespace lockstep
