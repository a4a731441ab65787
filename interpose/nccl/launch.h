// Calls that take a position. Inside a NCCL group they wait for its outermost end, as in NCCL.
#pragma once

#include <array>
#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "interpose/nccl/communicator.h"
#include "interpose/nccl/hook.h"
#include "interpose/ring/events.h"

namespace lockstep {

ncclResult_t Launch(const NcclHook& hook, ncclComm_t comm, cudaStream_t stream,
                    const CallFacts& facts);

// A framework's all_to_all that left out all its sends and receives, since they were empty. The
// other members' calls take a position, so this one must.
void LaunchEmptyAllToAll(Session& session, const note::Group& torch_group, Dtype dtype);

// A call that blocks the host until all members have made it.
ncclResult_t Control(const NcclHook& hook, ncclComm_t comm, Operation operation);

ncclResult_t EndGroup(const NcclHook& hook);
ncclResult_t SimulateGroup(const NcclHook& hook);

// Runs `then` with the result that decides a call: `result` now, or that of the open group's end.
void WhenLaunched(Session& session, ncclResult_t result, std::function<void(ncclResult_t)> then);

// What a captured graph holds for one communicator.
struct CapturedCalls {
  std::shared_ptr<Communicator> communicator;
  ncclComm_t handle = nullptr;
  uint64_t collectives = 0;
  std::array<uint64_t, 3> summary{};  // The schema's CallKind.Graph: fingerprint, bytes, ordinal.
  std::vector<CallFacts> messages;
  CallStack stack;  // Of the first call.
};

// Records a launch of such a graph, which `forward` makes. It returns whether that succeeded.
void LaunchGraph(Session& session, std::span<const CapturedCalls> graph, cudaStream_t stream,
                 const std::function<bool()>& forward);

}  // namespace lockstep
