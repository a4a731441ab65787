#pragma once

#include <array>
#include <memory_resource>
#include <span>
#include <vector>

#include "collector/model/process.h"

namespace lockstep {

// Something that one process waits in.
struct Wait {
  enum class Type {
    kCall,
    kLaunch,  // Its thread is inside the backend, which needs the peers' hosts to make the call.
    kJoin,
    kClose,
  };

  Type type = Type::kCall;
  const Process* process = nullptr;
  const Member* member = nullptr;
  const PendingCall* call = nullptr;  // For the first two types.
  const PendingJoin* join = nullptr;
  Micros age = 0;  // On the process's own clock, since its group last made progress.
  ThreadSet blocks = 0;
  ThreadSet perhaps_blocks = 0;
  bool failed = false;
  size_t node = 0;

  bool IsOnStream() const { return type == Type::kCall && call->stream != 0; }
  const Site& site() const;
  // It was given up after the group's timeout. That timeout alone shows nothing, since the job may
  // have raised it.
  bool HasTimedOut() const;
};

// What one process waits in, and which of its calls are only queued behind those.
class ProcessWaits {
 public:
  struct Unfinished {
    static constexpr size_t kMaxAhead = 3;

    const PendingCall* call = nullptr;
    // The launches that can run now and that must finish before this call can.
    std::array<uint64_t, kMaxAhead> launches_ahead{};
    size_t ahead_count = 0;
    std::optional<bool> started;

    std::span<const uint64_t> ahead() const { return {launches_ahead.data(), ahead_count}; }
  };

  ProcessWaits(const Process& process, Micros min_age,
               std::pmr::memory_resource* memory = std::pmr::get_default_resource());

  // Whether it may have a wait that old.
  static bool MayWait(const Process& process, Micros min_age);

  std::span<const Wait> waits() const { return waits_; }
  // Null if that call has finished, or must be presumed to have.
  const Unfinished* Find(const Sequence& sequence, uint64_t position) const;

 private:
  void OrderCalls();
  void AddCallWaits();
  void Add(Wait wait);

  const Process& process_;
  const Micros min_age_;
  std::pmr::vector<Unfinished> calls_;  // Oldest first.
  std::pmr::vector<Wait> waits_;
};

// Without completion data, a call that all members have made is taken to have finished, unless they
// launched it in opposite orders.
bool IsPresumedFinished(const Process& process, const PendingCall& call);

}  // namespace lockstep
