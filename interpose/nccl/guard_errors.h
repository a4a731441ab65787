// How a call that the guard stopped reaches the job: as one of NCCL's or CUDA's errors, whose text
// is the explanation.
#pragma once

#include <nccl.h>

#include <string>

#include "interpose/cuda/entry_points.h"
#include "interpose/runtime/session.h"

namespace lockstep {

inline constexpr ncclResult_t kGuardError = ncclInvalidUsage;

// What this thread is told when it asks about its last error. Empty for NCCL's and CUDA's own text.
void SetExplanation(Session& session, const std::string& explanation);

// A launch is about to be ended, so its stream will go on without a result. Each thread's next wait
// for the device then fails. A framework's watchdog takes a failed query for the end of the
// process, so queries fail only without one.
void FailDeviceWaits(Session& session, const std::string& explanation, bool queries_too);
// Once a thread has been told.
void StopFailingDeviceWaits(Session& session);

// For a CUDA call that has succeeded.
int ResultUnderGuard(Session& session, CudaAction action);

}  // namespace lockstep
