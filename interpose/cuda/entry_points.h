// Every CUDA hook: its name, and what the call means to the shim.
#pragma once

#include <cstdint>

namespace lockstep {

// Each is followed by the leading arguments that all of its functions share.
enum class CudaAction : uint8_t {
  kRecordEvent,           // event, stream
  kRecordEventWithFlags,  // event, stream, flags
  kWaitForEvent,          // stream, event, flags
  kDestroyEvent,          // event
  kDestroyStream,         // stream
  kSynchronizeStream,     // stream
  kSynchronizeEvent,      // event
  kSynchronizeDevice,
  kSynchronizeContext,  // context
  kCopy,                // to, from, size
  kCopyByKind,          // to, from, size, kind
  kCopyToHostAsync,     // to, from, size, stream
  kCopyByKindAsync,     // to, from, size, kind, stream
  kFree,                // pointer
  kQuery,               // Only its result matters.
  kResetDevice,
  kDestroyContext,
  kEndCapture,         // stream, graph*
  kCloneGraph,         // graph*, graph
  kInstantiateGraph,   // executable*, graph
  kUpdateExecutable,   // executable, graph
  kLaunchGraph,        // executable, stream
  kDestroyGraph,       // graph
  kDestroyExecutable,  // executable
  kGetProcAddress,     // name, function*, version, flags
};

// CUDA's headers define many of these names as macros, so X may only quote or paste them.
// To a function that ends in _ptsz or _ptds, stream 0 is the thread's own default stream.
#define LOCKSTEP_CUDA_HOOKS(X)                              \
  X(cudaEventRecord, kRecordEvent)                          \
  X(cudaEventRecord_ptsz, kRecordEvent)                     \
  X(cuEventRecord, kRecordEvent)                            \
  X(cuEventRecord_ptsz, kRecordEvent)                       \
  X(cudaEventRecordWithFlags, kRecordEventWithFlags)        \
  X(cudaEventRecordWithFlags_ptsz, kRecordEventWithFlags)   \
  X(cuEventRecordWithFlags, kRecordEventWithFlags)          \
  X(cuEventRecordWithFlags_ptsz, kRecordEventWithFlags)     \
  X(cudaStreamWaitEvent, kWaitForEvent)                     \
  X(cudaStreamWaitEvent_ptsz, kWaitForEvent)                \
  X(cuStreamWaitEvent, kWaitForEvent)                       \
  X(cuStreamWaitEvent_ptsz, kWaitForEvent)                  \
  X(cudaEventDestroy, kDestroyEvent)                        \
  X(cuEventDestroy, kDestroyEvent)                          \
  X(cuEventDestroy_v2, kDestroyEvent)                       \
  X(cudaStreamDestroy, kDestroyStream)                      \
  X(cuStreamDestroy, kDestroyStream)                        \
  X(cuStreamDestroy_v2, kDestroyStream)                     \
  X(cudaStreamSynchronize, kSynchronizeStream)              \
  X(cudaStreamSynchronize_ptsz, kSynchronizeStream)         \
  X(cuStreamSynchronize, kSynchronizeStream)                \
  X(cuStreamSynchronize_ptsz, kSynchronizeStream)           \
  X(cudaEventSynchronize, kSynchronizeEvent)                \
  X(cuEventSynchronize, kSynchronizeEvent)                  \
  X(cudaDeviceSynchronize, kSynchronizeDevice)              \
  X(cuCtxSynchronize, kSynchronizeDevice)                   \
  X(cuCtxSynchronize_v2, kSynchronizeContext)               \
  X(cudaMemcpy, kCopyByKind)                                \
  X(cudaMemcpy_ptds, kCopyByKind)                           \
  X(cudaMemcpyAsync, kCopyByKindAsync)                      \
  X(cudaMemcpyAsync_ptsz, kCopyByKindAsync)                 \
  X(cuMemcpy, kCopy)                                        \
  X(cuMemcpy_ptds, kCopy)                                   \
  X(cuMemcpyDtoH_v2, kCopy)                                 \
  X(cuMemcpyDtoH_v2_ptds, kCopy)                            \
  X(cuMemcpyDtoHAsync_v2, kCopyToHostAsync)                 \
  X(cuMemcpyDtoHAsync_v2_ptsz, kCopyToHostAsync)            \
  X(cudaFree, kFree)                                        \
  X(cuMemFree_v2, kFree)                                    \
  X(cudaEventQuery, kQuery)                                 \
  X(cuEventQuery, kQuery)                                   \
  X(cudaStreamQuery, kQuery)                                \
  X(cudaStreamQuery_ptsz, kQuery)                           \
  X(cuStreamQuery, kQuery)                                  \
  X(cuStreamQuery_ptsz, kQuery)                             \
  X(cudaDeviceReset, kResetDevice)                          \
  X(cuDevicePrimaryCtxReset_v2, kDestroyContext)            \
  X(cuCtxDestroy_v2, kDestroyContext)                       \
  X(cudaStreamEndCapture, kEndCapture)                      \
  X(cudaStreamEndCapture_ptsz, kEndCapture)                 \
  X(cuStreamEndCapture, kEndCapture)                        \
  X(cuStreamEndCapture_ptsz, kEndCapture)                   \
  X(cudaGraphClone, kCloneGraph)                            \
  X(cuGraphClone, kCloneGraph)                              \
  X(cudaGraphInstantiate, kInstantiateGraph)                \
  X(cudaGraphInstantiateWithFlags, kInstantiateGraph)       \
  X(cudaGraphInstantiateWithParams, kInstantiateGraph)      \
  X(cudaGraphInstantiateWithParams_ptsz, kInstantiateGraph) \
  X(cuGraphInstantiate, kInstantiateGraph)                  \
  X(cuGraphInstantiate_v2, kInstantiateGraph)               \
  X(cuGraphInstantiateWithFlags, kInstantiateGraph)         \
  X(cuGraphInstantiateWithParams, kInstantiateGraph)        \
  X(cuGraphInstantiateWithParams_ptsz, kInstantiateGraph)   \
  X(cudaGraphExecUpdate, kUpdateExecutable)                 \
  X(cuGraphExecUpdate, kUpdateExecutable)                   \
  X(cuGraphExecUpdate_v2, kUpdateExecutable)                \
  X(cudaGraphLaunch, kLaunchGraph)                          \
  X(cudaGraphLaunch_ptsz, kLaunchGraph)                     \
  X(cuGraphLaunch, kLaunchGraph)                            \
  X(cuGraphLaunch_ptsz, kLaunchGraph)                       \
  X(cudaGraphDestroy, kDestroyGraph)                        \
  X(cuGraphDestroy, kDestroyGraph)                          \
  X(cudaGraphExecDestroy, kDestroyExecutable)               \
  X(cuGraphExecDestroy, kDestroyExecutable)                 \
  X(cuGetProcAddress, kGetProcAddress)                      \
  X(cuGetProcAddress_v2, kGetProcAddress)

}  // namespace lockstep
