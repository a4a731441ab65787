// The per-call configuration of NCCL 2.32's *Config collectives.
#pragma once

#include <nccl.h>

#include "nccl/operation.h"

#ifdef NCCL_COLLCONFIG_INITIALIZER

namespace gpuless {

// False if `config` was not initialised. Its tuning fields mean nothing here.
inline bool apply_config(const ncclCollConfig_t& config, Operation& op) {
  const ncclCollConfig_t initialised = NCCL_COLLCONFIG_INITIALIZER;
  if (config.magic != initialised.magic) return false;
  if (config.size >= sizeof config) op.launch_event = config.launchCompletionEvent;
  return true;
}

}  // namespace gpuless

#else

// An older nccl.h. The functions are still exported for newer callers, and ignore the config.
struct ncclCollConfig_t {};

extern "C" {
ncclResult_t ncclAllReduceConfig(const void*, void*, size_t, ncclDataType_t, ncclRedOp_t,
                                 ncclComm_t, cudaStream_t, const ncclCollConfig_t*);
ncclResult_t ncclReduceConfig(const void*, void*, size_t, ncclDataType_t, ncclRedOp_t, int,
                              ncclComm_t, cudaStream_t, const ncclCollConfig_t*);
ncclResult_t ncclReduceScatterConfig(const void*, void*, size_t, ncclDataType_t, ncclRedOp_t,
                                     ncclComm_t, cudaStream_t, const ncclCollConfig_t*);
ncclResult_t ncclBroadcastConfig(const void*, void*, size_t, ncclDataType_t, int, ncclComm_t,
                                 cudaStream_t, const ncclCollConfig_t*);
ncclResult_t ncclAllGatherConfig(const void*, void*, size_t, ncclDataType_t, ncclComm_t,
                                 cudaStream_t, const ncclCollConfig_t*);
ncclResult_t ncclGatherConfig(const void*, void*, size_t, ncclDataType_t, int, ncclComm_t,
                              cudaStream_t, const ncclCollConfig_t*);
ncclResult_t ncclScatterConfig(const void*, void*, size_t, ncclDataType_t, int, ncclComm_t,
                               cudaStream_t, const ncclCollConfig_t*);
ncclResult_t ncclAlltoAllConfig(const void*, void*, size_t, ncclDataType_t, ncclComm_t,
                                cudaStream_t, const ncclCollConfig_t*);
}

namespace gpuless {
inline bool apply_config(const ncclCollConfig_t&, Operation&) { return true; }
}  // namespace gpuless

#endif
