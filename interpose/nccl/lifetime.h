// What becomes of a communicator after it is made.
#pragma once

#include "interpose/nccl/hook.h"

namespace lockstep {

// The handle stays valid after the first two.
enum class Closing { kFinalize, kRevoke, kDestroy, kAbort };

ncclResult_t Close(const NcclHook& hook, ncclComm_t comm, Closing closing);
// ncclCommGetAsyncError. The shim never asks by itself: that call is not thread safe.
ncclResult_t ObserveState(const NcclHook& hook, ncclComm_t comm, ncclResult_t* state);

}  // namespace lockstep
