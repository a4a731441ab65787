// The copies of libnccl in a process. A call must go back to the copy that its caller meant.
#pragma once

#include <atomic>
#include <cstddef>
#include <optional>

#include "interpose/nccl/entry_points.h"

namespace lockstep {

enum class NcclFunction {
#define LOCKSTEP_ENUMERATOR(name, ...) name,
  LOCKSTEP_NCCL_HOOKS(LOCKSTEP_ENUMERATOR) LOCKSTEP_NCCL_QUERIES(LOCKSTEP_ENUMERATOR)
#undef LOCKSTEP_ENUMERATOR
      kCount,
};

class NcclLibrary {
 public:
  // Copy 0 is the one that linked callers reach. The others were found with dlsym.
  static constexpr size_t kCopies = 4;
  static NcclLibrary& Copy(size_t index);

  // Null if this copy lacks it.
  void* Find(NcclFunction function) {
    void* address = functions_[static_cast<size_t>(function)].load(std::memory_order_acquire);
    return address != nullptr ? address : Resolve(function);
  }

  // One of LOCKSTEP_NCCL_QUERIES. Only on a thread of the job, with a handle that it has just used.
  std::optional<int> Ask(NcclFunction query, ncclComm_t comm);

  // As NCCL_VERSION gives it, or 0.
  int Version();

  // Makes this copy stand for `library`, unless it already stands for another.
  bool Claim(void* library);

 private:
  void* Resolve(NcclFunction function);

  std::atomic<void*> library_ = nullptr;
  std::atomic<void*> functions_[static_cast<size_t>(NcclFunction::kCount)] = {};
};

// For the interposed dlsym.
bool IsHookedNcclFunction(const char* name);
bool HasLinkedNcclFunction(const char* name);
void* WrapNcclFunction(const char* name, void* original);

// The hook that forwards to a copy.
void* NcclHookAddress(size_t copy, NcclFunction function);

}  // namespace lockstep
