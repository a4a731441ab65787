// Every NCCL hook: its name, its kind, its parameters, and how it is recorded.
#pragma once

#include <nccl.h>

// An older nccl.h lacks these. The hooks only pass pointers to them on.
#if NCCL_VERSION_CODE < NCCL_VERSION(2, 29, 0)
struct ncclWaitSignalDesc_t;
#endif
#if NCCL_VERSION_CODE < NCCL_VERSION(2, 31, 0)
struct ncclCollConfig_t;
#endif
// An older nccl_device.h needs CUDA's compiler, so it is not included.
struct ncclDevCommRequirements;
struct ncclDevComm;

// clang-format off
#define LOCKSTEP_UNWRAP(...) __VA_ARGS__

// A collective and its twin that takes a configuration.
#define LOCKSTEP_NCCL_COLLECTIVE(X, name, parameters, arguments, ...)                              \
  X(name, kUses,                                                                                   \
    (const void* in, void* out, size_t count, ncclDataType_t type, LOCKSTEP_UNWRAP parameters      \
     ncclComm_t comm, cudaStream_t stream),                                                        \
    (in, out, count, type, LOCKSTEP_UNWRAP arguments comm, stream),                                \
    Launch(hook, comm, stream, Collective(count, type, __VA_ARGS__)))                              \
  X(name##Config, kUses,                                                                           \
    (const void* in, void* out, size_t count, ncclDataType_t type, LOCKSTEP_UNWRAP parameters      \
     ncclComm_t comm, cudaStream_t stream, const ncclCollConfig_t* config),                        \
    (in, out, count, type, LOCKSTEP_UNWRAP arguments comm, stream, config),                        \
    Launch(hook, comm, stream, Collective(count, type, __VA_ARGS__)))

#define LOCKSTEP_NCCL_HOOKS(X)                                                                     \
  LOCKSTEP_NCCL_COLLECTIVE(X, ncclAllReduce, (ncclRedOp_t op,), (op,),                             \
                           Operation::kAllReduce, kNoRoot, ReductionOf(op))                        \
  LOCKSTEP_NCCL_COLLECTIVE(X, ncclBroadcast, (int root,), (root,), Operation::kBroadcast, root)    \
  LOCKSTEP_NCCL_COLLECTIVE(X, ncclReduce, (ncclRedOp_t op, int root,), (op, root,),                \
                           Operation::kReduce, root, ReductionOf(op))                              \
  LOCKSTEP_NCCL_COLLECTIVE(X, ncclAllGather, (), (), Operation::kAllGather)                        \
  LOCKSTEP_NCCL_COLLECTIVE(X, ncclReduceScatter, (ncclRedOp_t op,), (op,),                         \
                           Operation::kReduceScatter, kNoRoot, ReductionOf(op))                    \
  LOCKSTEP_NCCL_COLLECTIVE(X, ncclAlltoAll, (), (), Operation::kAllToAll)                          \
  LOCKSTEP_NCCL_COLLECTIVE(X, ncclGather, (int root,), (root,), Operation::kGather, root)          \
  LOCKSTEP_NCCL_COLLECTIVE(X, ncclScatter, (int root,), (root,), Operation::kScatter, root)        \
  X(ncclBcast, kUses,                                                                              \
    (void* data, size_t count, ncclDataType_t type, int root, ncclComm_t comm,                     \
     cudaStream_t stream),                                                                         \
    (data, count, type, root, comm, stream),                                                       \
    Launch(hook, comm, stream, Collective(count, type, Operation::kBroadcast, root)))              \
  X(ncclSend, kUses,                                                                               \
    (const void* in, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,                 \
     cudaStream_t stream),                                                                         \
    (in, count, type, peer, comm, stream),                                                         \
    Launch(hook, comm, stream, Transfer(count, type, Operation::kSend, peer)))                     \
  X(ncclRecv, kUses,                                                                               \
    (void* out, size_t count, ncclDataType_t type, int peer, ncclComm_t comm,                      \
     cudaStream_t stream),                                                                         \
    (out, count, type, peer, comm, stream),                                                        \
    Launch(hook, comm, stream, Transfer(count, type, Operation::kRecv, peer)))                     \
  X(ncclPutSignal, kUses,                                                                          \
    (const void* in, size_t count, ncclDataType_t type, int peer, ncclWindow_t window,             \
     size_t offset, int signal, int context, unsigned flags, ncclComm_t comm,                      \
     cudaStream_t stream),                                                                         \
    (in, count, type, peer, window, offset, signal, context, flags, comm, stream),                 \
    Launch(hook, comm, stream, Transfer(count, type, Operation::kPutSignal, peer)))                \
  X(ncclSignal, kUses,                                                                             \
    (int peer, int signal, int context, unsigned flags, ncclComm_t comm, cudaStream_t stream),     \
    (peer, signal, context, flags, comm, stream),                                                  \
    Launch(hook, comm, stream, OneSided(Operation::kSignal, peer)))                                \
  X(ncclWaitSignal, kUses,                                                                         \
    (int count, ncclWaitSignalDesc_t* signals, ncclComm_t comm, cudaStream_t stream),              \
    (count, signals, comm, stream),                                                                \
    Launch(hook, comm, stream, OneSided(Operation::kWaitSignal, -1)))                              \
  X(ncclGroupStart, kOpensGroup, (), (), hook.Forward())                                           \
  X(ncclGroupEnd, kEndsGroup, (), (), EndGroup(hook))                                              \
  X(ncclGroupSimulateEnd, kEndsGroup, (ncclSimInfo_t* info), (info), SimulateGroup(hook))          \
  X(ncclCommInitRank, kCreates,                                                                    \
    (ncclComm_t* made, int size, ncclUniqueId id, int rank), (made, size, id, rank),               \
    InitRank(hook, made, size, &id, rank, nullptr))                                                \
  X(ncclCommInitRankConfig, kCreates,                                                              \
    (ncclComm_t* made, int size, ncclUniqueId id, int rank, ncclConfig_t* config),                 \
    (made, size, id, rank, config),                                                                \
    InitRank(hook, made, size, &id, rank, config))                                                 \
  X(ncclCommInitRankScalable, kCreates,                                                            \
    (ncclComm_t* made, int size, int rank, int id_count, ncclUniqueId* ids, ncclConfig_t* config), \
    (made, size, rank, id_count, ids, config),                                                     \
    InitRank(hook, made, size, id_count > 0 ? ids : nullptr, rank, config))                        \
  X(ncclCommInitAll, kCreates,                                                                     \
    (ncclComm_t* made, int size, const int* devices), (made, size, devices),                       \
    InitAll(hook, made, size))                                                                     \
  X(ncclCommSplit, kUses,                                                                          \
    (ncclComm_t comm, int color, int key, ncclComm_t* made, ncclConfig_t* config),                 \
    (comm, color, key, made, config),                                                              \
    Split(hook, comm, color, made, config))                                                        \
  X(ncclCommShrink, kUses,                                                                         \
    (ncclComm_t comm, int* excluded, int count, ncclComm_t* made, ncclConfig_t* config,            \
     int flags),                                                                                   \
    (comm, excluded, count, made, config, flags),                                                  \
    Shrink(hook, comm, excluded, count, made, config, flags))                                      \
  X(ncclCommGetUniqueId, kUses, (ncclComm_t comm, ncclUniqueId* id), (comm, id),                   \
    IssueGrowthId(hook, comm, id))                                                                 \
  X(ncclCommGrow, kCreates,                                                                        \
    (ncclComm_t comm, int size, const ncclUniqueId* id, int rank, ncclComm_t* made,                \
     ncclConfig_t* config),                                                                        \
    (comm, size, id, rank, made, config),                                                          \
    Grow(hook, comm, size, id, rank, made, config))                                                \
  X(ncclCommFinalize, kUses, (ncclComm_t comm), (comm), Close(hook, comm, Closing::kFinalize))     \
  X(ncclCommRevoke, kUses, (ncclComm_t comm, int flags), (comm, flags),                            \
    Close(hook, comm, Closing::kRevoke))                                                           \
  X(ncclCommDestroy, kUses, (ncclComm_t comm), (comm), Close(hook, comm, Closing::kDestroy))       \
  X(ncclCommAbort, kUses, (ncclComm_t comm), (comm), Close(hook, comm, Closing::kAbort))           \
  X(ncclCommGetAsyncError, kUses, (ncclComm_t comm, ncclResult_t* state), (comm, state),           \
    ObserveState(hook, comm, state))                                                               \
  X(ncclCommWindowRegister, kUses,                                                                 \
    (ncclComm_t comm, void* data, size_t size, ncclWindow_t* window, int flags),                   \
    (comm, data, size, window, flags),                                                             \
    Control(hook, comm, Operation::kWindowRegister))                                               \
  X(ncclDevCommCreate, kUses,                                                                      \
    (ncclComm_t comm, const ncclDevCommRequirements* needs, ncclDevComm* made),                    \
    (comm, needs, made),                                                                           \
    Control(hook, comm, Operation::kDevCommCreate))                                                \
  X(ncclCommSuspend, kUses, (ncclComm_t comm, int flags), (comm, flags),                           \
    Control(hook, comm, Operation::kSuspend))                                                      \
  X(ncclCommResume, kUses, (ncclComm_t comm), (comm), Control(hook, comm, Operation::kResume))

// What the shim asks NCCL itself.
#define LOCKSTEP_NCCL_QUERIES(X) \
  X(ncclGetVersion) X(ncclCommCount) X(ncclCommUserRank) X(ncclCommCuDevice)
// clang-format on
