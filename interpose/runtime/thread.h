#pragma once

#include <cstdint>
#include <span>

#include "interpose/runtime/local.h"

namespace lockstep {

// Other threads count on from here. In a stack sample, 0 is a thread that has made no call.
inline constexpr uint32_t kMainThread = 1;

// A thread of the job that has used a group.
class Thread {
 public:
  static Thread& Current(Session& session) {
    Thread& thread = ThreadLocal<Thread>(session);
    if (thread.number_ == 0) [[unlikely]] {
      thread.Register(session);
    }
    return thread;
  }

  Thread() = default;
  Thread(const Thread&) = delete;
  ~Thread() { slot_->thread_id = 0; }

  uint32_t number() const { return number_; }
  ThreadSlot& slot() { return *slot_; }
  // Returns what to give Waiting for a wait on all of these calls.
  uint64_t WaitFor(std::span<const uint64_t> calls);

 private:
  void Register(Session& session);

  uint32_t number_ = 0;
  uint64_t waits_for_launches_ = 0;
  // With every shared slot taken, the thread's calls are recorded and its waits are not.
  ThreadSlot* slot_ = &Unseen();
  static ThreadSlot& Unseen();
};

// Shows the sender what this thread is blocked on, for the length of a scope.
class Waiting {
 public:
  // `wait` is as in ThreadSlot.
  Waiting(Session& session, uint64_t wait, uint32_t waiter)
      : slot_(Thread::Current(session).slot()),
        previous_(slot_.wait.load(std::memory_order_relaxed)) {
    slot_.waiter.store(waiter, std::memory_order_relaxed);
    slot_.wait.store(wait, std::memory_order_release);
  }
  Waiting(const Waiting&) = delete;
  ~Waiting() { slot_.wait.store(previous_, std::memory_order_release); }

 private:
  ThreadSlot& slot_;
  const uint64_t previous_;
};

}  // namespace lockstep
