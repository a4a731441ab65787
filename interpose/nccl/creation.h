// New communicators, and the keys by which their members recognise each other.
#pragma once

#include "interpose/nccl/hook.h"

namespace lockstep {

ncclResult_t InitRank(const NcclHook& hook, ncclComm_t* made, int size, const ncclUniqueId* id,
                      int rank, const ncclConfig_t* config);
ncclResult_t InitAll(const NcclHook& hook, ncclComm_t* made, int size);
ncclResult_t Split(const NcclHook& hook, ncclComm_t comm, int color, ncclComm_t* made,
                   const ncclConfig_t* config);
ncclResult_t Shrink(const NcclHook& hook, ncclComm_t comm, const int* excluded, int count,
                    ncclComm_t* made, const ncclConfig_t* config, int flags);
ncclResult_t IssueGrowthId(const NcclHook& hook, ncclComm_t comm, const ncclUniqueId* id);
ncclResult_t Grow(const NcclHook& hook, ncclComm_t comm, int size, const ncclUniqueId* id, int rank,
                  ncclComm_t* made, const ncclConfig_t* config);

}  // namespace lockstep
