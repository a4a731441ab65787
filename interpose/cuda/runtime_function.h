#pragma once

#include <atomic>
#include <cstddef>

namespace lockstep {

// The original of a hooked CUDA runtime function. A process may hold several runtimes, such as 12
// for one extension and 13 for another, so the answer depends on who calls.
class RuntimeFunction {
 public:
  explicit constexpr RuntimeFunction(const char* name) : name_(name) {}

  void* For(const void* caller);

 private:
  static constexpr size_t kRememberedCallers = 32;

  struct Entry {
    std::atomic<const void*> caller = nullptr;
    std::atomic<void*> original = nullptr;
  };

  void* Resolve(const void* caller) const;

  const char* name_;
  Entry entries_[kRememberedCallers];
};

}  // namespace lockstep
