#include "interpose/sites/gil_pause.h"

#include <atomic>

#include "interpose/sites/memory.h"

namespace lockstep {
namespace {

// CPython's _gil_runtime_state. scripts/generate-python-layouts checks these offsets.
struct Gil {
  uint64_t switch_interval_us;
  uintptr_t last_holder;
  int locked;
  uint64_t switches;
  pthread_cond_t released;
  pthread_mutex_t mutex;
};
constexpr int kThreadInterpreter = 16;

constexpr uint64_t kDefaultSwitchIntervalUs = 5000;
constexpr int kMaxGilSearches = 64;

std::atomic<Gil*> main_gil = nullptr;
std::atomic<int> gil_searches = 0;

// Its place in _PyRuntime moves between patch releases, so it is known by what it holds just after
// `thread` has released it. Anything but a single match counts as none.
[[gnu::noinline, gnu::no_sanitize("thread")]] Gil* FindGil(const Python& python, uintptr_t thread) {
  if (gil_searches >= kMaxGilSearches) return nullptr;
  ++gil_searches;
  Gil* found = nullptr;
  for (size_t offset = 0; offset + sizeof(Gil) <= python.runtime_bytes; offset += alignof(Gil)) {
    auto* gil = reinterpret_cast<Gil*>(python.runtime + offset);
    if (gil->switch_interval_us != kDefaultSwitchIntervalUs || gil->last_holder != thread ||
        gil->locked != 0 || gil->switches == 0) {
      continue;
    }
    if (found != nullptr) return nullptr;
    found = gil;
  }
  if (found != nullptr) main_gil = found;
  return found;
}

}  // namespace

[[gnu::hot]] GilPause::GilPause(const Python& python) {
  const uintptr_t thread = python.this_thread();
  // Another interpreter may have a GIL of its own.
  if (Memory::Direct().Get(thread + kThreadInterpreter) != python.main_interpreter()) return;
  Gil* gil = main_gil.load(std::memory_order_relaxed);
  if (gil == nullptr) gil = FindGil(python, thread);
  if (gil == nullptr || pthread_mutex_trylock(&gil->mutex) != 0) return;
  if (gil->locked == 0 || gil->last_holder == thread) {
    mutex_ = &gil->mutex;
  } else {
    pthread_mutex_unlock(&gil->mutex);
  }
}

[[gnu::hot]] GilPause::~GilPause() {
  if (mutex_ != nullptr) pthread_mutex_unlock(mutex_);
}

}  // namespace lockstep
