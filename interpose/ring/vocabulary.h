// The small numbers that stand for names in the ring. The sender spells them out.
#pragma once

#include <cstdint>

namespace lockstep {

#define LOCKSTEP_OPERATIONS(X)              \
  X(kNone, "")                              \
  X(kAllReduce, "all_reduce")               \
  X(kBroadcast, "broadcast")                \
  X(kReduce, "reduce")                      \
  X(kAllGather, "all_gather")               \
  X(kReduceScatter, "reduce_scatter")       \
  X(kAllToAll, "all_to_all")                \
  X(kGather, "gather")                      \
  X(kScatter, "scatter")                    \
  X(kBarrier, "barrier")                    \
  X(kMonitoredBarrier, "monitored_barrier") \
  X(kSend, "send")                          \
  X(kRecv, "recv")                          \
  X(kPutSignal, "put_signal")               \
  X(kSignal, "signal")                      \
  X(kWaitSignal, "wait_signal")             \
  X(kGraphLaunch, "graph_launch")           \
  X(kSplit, "split")                        \
  X(kWindowRegister, "window_register")     \
  X(kDevCommCreate, "dev_comm_create")      \
  X(kSuspend, "suspend")                    \
  X(kResume, "resume")

enum class Operation : uint8_t {
#define LOCKSTEP_ENUMERATOR(id, name) id,
  LOCKSTEP_OPERATIONS(LOCKSTEP_ENUMERATOR)
#undef LOCKSTEP_ENUMERATOR
};

// In the order of c10d::ReduceOp.
enum class Reduction : uint8_t {
  kSum,
  kAvg,
  kProduct,
  kMin,
  kMax,
  kBand,
  kBor,
  kBxor,
  kPremulSum,
  kNone,
};

// c10::ScalarType's numbers, and NCCL's from kFirstNccl.
enum class Dtype : uint8_t {
  kUint8 = 0,
  kComplex32 = 8,
  kComplex128 = 10,
  kBool = 11,
  kFirstNccl = 128,
  kNone = 255,
};

// These three are numbered as in the schema.
enum class ChannelType : uint8_t { kCollective, kSend, kReceive, kControl, kUnmatched };
enum class Completion : uint8_t { kObserved, kUnobserved, kCaptured };
enum class Backend : uint8_t { kNccl, kGloo, kTorchNccl, kRendezvous };

enum class Outcome : uint32_t { kFinished, kFailed, kRejected, kUnobserved };

}  // namespace lockstep
