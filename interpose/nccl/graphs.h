// Follows captured calls from a capture to its graph, to its executables, to each launch.
#pragma once

#include <optional>

#include "interpose/cuda/hooks.h"
#include "interpose/nccl/pending_call.h"

namespace lockstep {

void NoteCapturedCall(Session& session, const PendingCall& captured);

// Forwards a call and returns its result, if it may concern a graph that holds NCCL calls.
std::optional<int> ObserveGraphCall(Session& session, const CudaCall& call);

// Fills in the graphs that captured the communicator. One lives until its last executable has gone
// too.
void DescribeLiveGraphs(Session& session, const Communicator& communicator, note::Close& close);

}  // namespace lockstep
