#pragma once

#include <atomic>
#include <cstddef>

namespace lockstep {

// The original of a hooked function whose library a process may hold several copies of, such as
// CUDA runtime 12 for one extension and 13 for another. The answer depends on who calls.
class OriginalByCaller {
 public:
  using Resolver = void* (*)(const char* name, const void* caller);

  explicit constexpr OriginalByCaller(const char* name, Resolver resolve = InCallersRuntime)
      : name_(name), resolve_(resolve) {}

  void* For(const void* caller);

 private:
  static constexpr size_t kRememberedCallers = 32;

  struct Entry {
    std::atomic<const void*> caller = nullptr;
    std::atomic<void*> original = nullptr;
  };

  static void* InCallersRuntime(const char* name, const void* caller);

  const char* name_;
  Resolver resolve_;
  Entry entries_[kRememberedCallers];
};

}  // namespace lockstep
