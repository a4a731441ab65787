#include "device/host_wait.h"

#include <condition_variable>
#include <cstdint>
#include <mutex>

#include "device/gate.h"
#include "env.h"

namespace gpuless {
namespace {

struct Waits {
  std::mutex mutex;
  std::condition_variable all_ended;
  int count = 0;
  uint64_t times_idle = 0;  // So that back-to-back waits do not starve a query.
};

// Null unless queries block.
Waits* waits() {
  static Waits* const state = env_integer("GPULESS_BLOCKING_QUERY", 0, 0, 1) ? new Waits : nullptr;
  return state;
}

}  // namespace

HostWait::HostWait() {
  open_gate();
  if (!waits()) return;
  const std::lock_guard lock(waits()->mutex);
  ++waits()->count;
}

HostWait::~HostWait() {
  if (!waits()) return;
  const std::lock_guard lock(waits()->mutex);
  if (--waits()->count > 0) return;
  ++waits()->times_idle;
  waits()->all_ended.notify_all();
}

void wait_for_host_waits() {
  if (!waits()) return;
  std::unique_lock lock(waits()->mutex);
  const uint64_t seen = waits()->times_idle;
  waits()->all_ended.wait(lock, [&] { return waits()->count == 0 || waits()->times_idle != seen; });
}

}  // namespace gpuless
