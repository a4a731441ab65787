#pragma once

#include <cstdint>
#include <optional>

#include "interpose/runtime/session.h"
#include "interpose/sites/quick_stack.h"

namespace lockstep {

// Samples what the thread that makes the calls does between them. A rank cannot know that it is
// late, so all sample all the time, within a budget of CPU.
class WorkSampler {
 public:
  explicit WorkSampler(Session& session);
  // Returns the nanoseconds until the next one is due.
  uint64_t Tick();

 private:
  // The thread's times and our own, as of the last tick.
  struct Clocks {
    uint64_t wall_ns = 0;
    uint64_t cpu_ns = 0;
    uint64_t starved_ns = 0;
  };

  bool ChooseThread();
  void Sample(uint64_t now, uint64_t weight_ns, uint64_t interval_ns);
  uint64_t StarvedSinceLastTick(uint64_t now, uint64_t used_ns);

  Session& session_;
  const bool is_on_;
  const ThreadSlot* slot_ = nullptr;
  pid_t thread_id_ = 0;
  uintptr_t python_state_ = 0;
  uintptr_t collecting_flag_ = 0;
  std::optional<QuickStack> stack_;

  Clocks last_;
  uint64_t own_cpu_ns_ = 0;
  uint64_t own_starved_ns_ = 0;
  uint64_t cost_ns_ = 0;  // Of a tick, lately.
  uint64_t calls_ = 0;
  uint64_t first_call_ns_ = 0;
  uint64_t last_call_ns_ = 0;
  uint64_t due_ns_ = 0;
};

}  // namespace lockstep
