#include "interpose/runtime/thread.h"

namespace lockstep {
namespace {

struct ThreadCount {
  std::atomic<uint32_t> newest = kMainThread;
};

}  // namespace

ThreadSlot& Thread::Unseen() {
  static constinit ThreadSlot slot;
  return slot;
}

uint64_t Thread::WaitFor(std::span<const uint64_t> calls) {
  for (size_t i = 0; i < ThreadSlot::kMaxLaunches && i <= calls.size(); ++i) {
    slot_->launches[i].store(i < calls.size() ? calls[i] : 0, std::memory_order_release);
  }
  return ThreadSlot::kForLaunches | ++waits_for_launches_;
}

void Thread::Register(Session& session) {
  SharedMemory& shared = session.shared();
  const auto id = static_cast<pid_t>(syscall(SYS_gettid));
  number_ = id == shared.pid ? kMainThread : ++ProcessLocal<ThreadCount>(session).newest;
  for (uint32_t index = 0; index < SharedMemory::kThreadSlots; ++index) {
    pid_t free = 0;
    if (!shared.thread_slots[index].thread_id.compare_exchange_strong(free, id)) continue;
    slot_ = &shared.thread_slots[index];
    slot_->number = number_;
    uint32_t used = shared.thread_slots_used;
    while (used <= index && !shared.thread_slots_used.compare_exchange_weak(used, index + 1)) {
    }
    return;
  }
}

}  // namespace lockstep
