// All that a rank and its sender share. It starts as zeros, and only touched pages cost memory.
#pragma once

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstdint>
#include <ctime>

#include "interpose/ring/event_ring.h"
#include "interpose/ring/note_queue.h"

namespace lockstep {

// The sender's descriptors. The second is absent where the kernel has no pidfd.
inline constexpr int kSharedMemoryFd = 3;
inline constexpr int kRankPidFd = 4;

inline constexpr uint64_t kMillisecond = 1'000'000;
inline constexpr uint64_t kSecond = 1000 * kMillisecond;

inline uint64_t NowNs(clockid_t clock = CLOCK_MONOTONIC) {
  timespec now;
  clock_gettime(clock, &now);
  return static_cast<uint64_t>(now.tv_sec) * kSecond + static_cast<uint64_t>(now.tv_nsec);
}

inline timespec ToTimespec(uint64_t ns) {
  return {static_cast<time_t>(ns / kSecond), static_cast<long>(ns % kSecond)};
}

// Tells one process that a thread of the other has gone, by death or exec, with no descriptor and
// no system call: the kernel marks a robust mutex whose owner vanishes.
class Lifeline {
 public:
  void Prepare() {
    pthread_mutexattr_t attributes;
    pthread_mutexattr_init(&attributes);
    pthread_mutexattr_setpshared(&attributes, PTHREAD_PROCESS_SHARED);
    pthread_mutexattr_setrobust(&attributes, PTHREAD_MUTEX_ROBUST);
    pthread_mutex_init(&mutex_, &attributes);
  }
  void Hold() {
    pthread_mutex_lock(&mutex_);
    held_ = true;
  }
  bool was_held() const { return held_; }
  bool Broken() {
    if (held_ && !broken_ && pthread_mutex_trylock(&mutex_) == EOWNERDEAD) broken_ = true;
    return broken_;
  }

 private:
  pthread_mutex_t mutex_;
  std::atomic<bool> held_;
  std::atomic<bool> broken_;
};

// Wakes one thread, from either process.
class Bell {
 public:
  uint32_t rings() const { return rings_; }
  void Ring() {
    ++rings_;
    syscall(SYS_futex, &rings_, FUTEX_WAKE, 1);
  }
  void Wait(uint32_t rings_seen, uint64_t timeout_ns) {
    const timespec timeout = ToTimespec(timeout_ns);
    syscall(SYS_futex, &rings_, FUTEX_WAIT, rings_seen, &timeout);
  }

 private:
  std::atomic<uint32_t> rings_;
};

// What a thread is blocked on. Most waits are short, so they are not logged: the sender looks.
struct alignas(64) ThreadSlot {
  // `wait` is 0, or one of these plus a call's number or a work's address.
  static constexpr uint64_t kInCall = uint64_t{1} << 61;
  static constexpr uint64_t kForWork = uint64_t{2} << 61;
  static constexpr uint64_t kForBackwardFrom = uint64_t{3} << 61;  // Its oldest unfinished call.
  static constexpr uint64_t kForLaunches = uint64_t{4} << 61;      // Plus a count of such waits.
  static constexpr uint64_t kKindMask = uint64_t{7} << 61;
  static constexpr size_t kMaxLaunches = 29;

  std::atomic<uint64_t> wait;
  std::atomic<uint32_t> waiter;  // The thread's number, or that of the backward() that it serves.
  std::atomic<uint32_t> number;
  std::atomic<pid_t> thread_id;                  // 0 while the slot is free.
  std::atomic<uint64_t> launches[kMaxLaunches];  // The calls of kForLaunches, up to the first 0.
};

struct SharedMemory {
  // Raise this with any change to what is shared, so that a stale sender refuses to read it.
  static constexpr uint32_t kLayoutVersion = 5;
  static constexpr uint32_t kThreadSlots = 512;
  static constexpr uint32_t kExited = 0x100;

  // Call after writing what a quiet rank's sender must hear at once. Async-signal-safe.
  void WakeSender() {
    if (sender_dozing && sender_dozing.exchange(false)) [[unlikely]] {
      sender_bell.Ring();
    }
  }

  // Set before the sender starts.
  uint32_t layout_version;
  pid_t pid;
  pid_t parent_pid;
  uint64_t started_ns;
  uint64_t started_unix_ns;
  char command[1024];

  Lifeline rank_lifeline;
  Lifeline sender_lifeline;
  Bell bell;  // For the shim's background thread.
  Bell sender_bell;
  std::atomic<bool> stacks_wanted;
  std::atomic<bool> switched_off;      // The shim records no more, though the job goes on.
  std::atomic<bool> job_threads_gone;  // The shim's threads alone keep the process alive.
  std::atomic<uint32_t> own_threads;
  std::atomic<uint32_t> exit_status;    // kExited plus the code.
  std::atomic<uint64_t> gpu_polled_ns;  // 0 while no marker is outstanding.
  std::atomic<uint64_t> rejections;
  // As of the last poll: calls are queued and the GPU has reached none of them; or else, it has
  // finished all up to this one.
  std::atomic<bool> device_is_behind;
  std::atomic<uint64_t> device_finished_call;

  alignas(64) std::atomic<uint64_t> calls;
  std::atomic<bool> sender_dozing;
  alignas(64) std::atomic<uint32_t> thread_slots_used;
  ThreadSlot thread_slots[kThreadSlots];
  EventRing events;
  NoteQueue notes;
};

}  // namespace lockstep
