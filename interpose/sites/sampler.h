// Where the other threads of this process are, seen from the shim's own thread.
//
// No ptrace, signal or GIL is used, and the job's memory is read only through copies that cannot
// fault. Where seccomp forbids those (process_vm_readv), samples have an activity and no stack.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "interpose/sites/stack.h"
#include "interpose/sites/stack_slice.h"

namespace lockstep {

inline constexpr size_t kMaxSampledThreads = 64;

struct ThreadSample {
  pid_t thread_id = 0;  // The kernel's.
  bool main = false;
  std::string activity;  // "running", a system call's name, or empty if unknown.
  CallStack stack;       // Python frames and labels. Its `native` is empty: see `slice`.
  StackSlice slice;      // For Symbolizer::Unwind. Empty unless blocked in a system call.
};

// The main thread first, then the live ones among `also`, then all others with Python frames.
std::vector<ThreadSample> SampleThreads(std::span<const pid_t> also = {});

// The PyThreadState of a thread that has Python frames, or 0.
uintptr_t PythonStateOf(pid_t thread);

// The worker's index, if the main thread is under torch.multiprocessing.spawn's _wrap. Any thread
// may ask.
std::optional<int64_t> SpawnIndex();

}  // namespace lockstep
