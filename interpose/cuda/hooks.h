// Stands in front of the CUDA functions in entry_points.h, however the job reaches them.
#pragma once

#include <cuda.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "interpose/cuda/entry_points.h"
#include "interpose/runtime/session.h"

namespace lockstep {

// Each hooked function takes at most six integers or pointers. Passing on that many registers
// serves them all, in every revision.
using CudaFunction = int(uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t, uintptr_t);

// One intercepted call.
struct CudaCall {
  // Makes the real call, with its arguments untouched. Exactly once.
  int Forward() const {
    return original(words[0], words[1], words[2], words[3], words[4], words[5]);
  }

  template <typename T>
  T Argument(size_t index) const {
    if constexpr (std::is_pointer_v<T>) {
      return reinterpret_cast<T>(words[index]);
    } else {
      return static_cast<T>(words[index]);
    }
  }

  CUstream DefaultStream() const { return per_thread ? CU_STREAM_PER_THREAD : CU_STREAM_LEGACY; }
  CUstream Stream(size_t index) const {
    return words[index] == 0 ? DefaultStream() : Argument<CUstream>(index);
  }

  CudaFunction* original;
  CudaAction action;
  bool per_thread;
  std::array<uintptr_t, 6> words;
};

// Until this is called, the hooks only forward.
void WatchCudaCalls(Session& session);

// Forwards a call and records what it means. Defined in nccl/cuda_calls.cc.
int ObserveCudaCall(Session& session, const CudaCall& call);

// For the interposed dlsym.
bool IsHookedCudaFunction(const char* name);
void* WrapCudaFunction(const char* name, void* original);

}  // namespace lockstep
