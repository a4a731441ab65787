// Finding the functions that the shim stands in front of. It loads no library of the job's.
#pragma once

#include <atomic>
#include <string>
#include <string_view>

namespace lockstep {

// Empty unless a library whose file name starts with `name` is loaded.
std::string LoadedLibraryPath(std::string_view name);

// A handle that keeps the library at `address` loaded, or null.
void* LibraryAt(const void* address);

bool IsInShim(const void* address);

// Looks in one library and its dependencies. Null if absent, or if it is the shim's own.
void* FindIn(void* library, const char* symbol);

// What a call of `symbol` would reach without the shim: the next global definition, else that of
// the library `likely_in`, else that of any library, since Python loads them with RTLD_LOCAL.
void* FindOriginal(const char* symbol, const char* likely_in);

// Whether this lies in CUDA's driver or in a shared runtime.
bool IsInCuda(const void* address);

// What the library at `caller` would reach without the shim, which may be its own copy of CUDA's
// runtime. That library itself can still be unloaded.
void* FindCudaFunction(const char* symbol, const void* caller);

// FindOriginal, remembered once it succeeds.
class Original {
 public:
  constexpr Original(const char* symbol, const char* likely_in)
      : symbol_(symbol), likely_in_(likely_in) {}

  template <typename Function>
  Function* As() {
    void* address = address_.load(std::memory_order_acquire);
    if (address == nullptr) [[unlikely]] {
      address = FindOriginal(symbol_, likely_in_);
      address_.store(address, std::memory_order_release);
    }
    return reinterpret_cast<Function*>(address);
  }

 private:
  const char* symbol_;
  const char* likely_in_;
  std::atomic<void*> address_ = nullptr;
};

}  // namespace lockstep
