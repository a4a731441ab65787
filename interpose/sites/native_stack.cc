#include "interpose/sites/native_stack.h"

#include <dlfcn.h>
#include <unwind.h>

#include <atomic>

#include "interpose/sites/architecture.h"
#include "interpose/sites/real_dlsym.h"

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" __attribute__((weak)) void __tsan_init();

namespace lockstep {
namespace {

using Backtrace = int (*)(uint64_t* addresses, int capacity);

int RuntimeBacktrace(uint64_t* addresses, int capacity) {
  struct Progress {
    uint64_t* next;
    uint64_t* end;
  } progress{addresses, addresses + capacity};
  const auto step = [](_Unwind_Context* context, void* argument) {
    auto& [next, end] = *static_cast<Progress*>(argument);
    const uint64_t address = _Unwind_GetIP(context);
    if (address == 0 || next == end) return _URC_END_OF_STACK;
    *next++ = address;
    return _URC_NO_REASON;
  };
  _Unwind_Backtrace(step, &progress);
  return progress.next - addresses;
}

// Linked or loaded globally, libunwind would take over the job's exception handling.
Backtrace LoadBacktrace() {
  // libunwind takes a lock at a thread's exit, after ThreadSanitizer has let go of that thread.
  if (__tsan_init != nullptr) return RuntimeBacktrace;
  // There, releases that are still in use crash on 64 KiB pages and on signed return addresses.
  if (kIsArm) return RuntimeBacktrace;
  void* library = dlopen("libunwind.so.8", RTLD_NOW | RTLD_LOCAL);
  void* function = library == nullptr ? nullptr : RealDlsym(library, "unw_backtrace");
  if (function != nullptr) return reinterpret_cast<Backtrace>(function);
  dlerror();
  return RuntimeBacktrace;
}

}  // namespace

std::span<const uint64_t> FastNativeStack(NativeBuffer& buffer) {
  static std::atomic<Backtrace> loaded = nullptr;
  Backtrace backtrace = loaded.load(std::memory_order_acquire);
  if (backtrace == nullptr) loaded = backtrace = LoadBacktrace();
  return {buffer.data(), static_cast<size_t>(std::max(0, backtrace(buffer.data(), buffer.size())))};
}

std::vector<uint64_t> NativeStack() {
  std::vector<uint64_t> addresses(kMaxNativeFrames);
  addresses.resize(RuntimeBacktrace(addresses.data(), kMaxNativeFrames));
  return addresses;
}

}  // namespace lockstep
