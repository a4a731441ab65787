#pragma once

#include <atomic>
#include <cstdint>

#include "interpose/runtime/libraries.h"

namespace lockstep {

// The original of a hooked function whose library a process may hold several copies of, such as
// CUDA runtime 12 for one extension and 13 for another. The answer depends on which library calls.
class OriginalByCaller {
 public:
  using Resolver = void* (*)(const char* name, const void* caller);

  explicit constexpr OriginalByCaller(const char* name, Resolver resolve = FindCudaFunction)
      : name_(name), resolve_(resolve) {}

  void* For(const void* caller) {
    const auto address = reinterpret_cast<uintptr_t>(caller);
    for (const Caller* known = callers_.load(std::memory_order_acquire); known != nullptr;
         known = known->next) {
      if (address - known->code_start < known->code_size) return known->original;
    }
    return Learn(caller);
  }

 private:
  struct Caller {
    uintptr_t code_start;
    uintptr_t code_size;
    void* original;
    const Caller* next;
  };

  [[gnu::cold, gnu::noinline]] void* Learn(const void* caller);

  const char* name_;
  Resolver resolve_;
  std::atomic<const Caller*> callers_ = nullptr;
};

}  // namespace lockstep
