// What becomes of a communicator after it is made.
#pragma once

#include "interpose/nccl/hook.h"

namespace lockstep {

// Finalize and Revoke: the handle stays valid.
ncclResult_t Close(const NcclHook& hook, ncclComm_t comm, bool aborted);
// Destroy and Abort.
ncclResult_t Destroy(const NcclHook& hook, ncclComm_t comm, bool aborted);
// ncclCommGetAsyncError. The shim never asks by itself: that call is not thread safe.
ncclResult_t ObserveState(const NcclHook& hook, ncclComm_t comm, const ncclResult_t* state);

}  // namespace lockstep
