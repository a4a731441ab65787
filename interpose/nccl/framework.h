#pragma once

#include <cstdint>
#include <optional>
#include <utility>

#include "interpose/ring/notes.h"
#include "interpose/runtime/call.h"
#include "interpose/runtime/export.h"
#include "interpose/runtime/thread.h"

namespace lockstep {

// A framework's call that is under way on this thread, and explains the NCCL calls beneath it.
class FrameworkCall {
 public:
  FrameworkCall(const FrameworkCall&) = delete;

  static FrameworkCall* Innermost() { return innermost_; }

  // A communicator of this size is being made. A split does not know its size, and gives 0.
  virtual GroupLabel LabelCommunicator(uint32_t size) = 0;
  // Adds the shape and the user's name for the call. Returns true if it has set the origin too.
  virtual bool Explain(Call& call) = 0;
  // If this is an all_to_all, what tells it from the thread's others. Otherwise 0.
  virtual uint64_t AllToAllNumber() const { return 0; }

  // Set while the framework polls for a nonblocking launch.
  std::optional<Waiting> polling;

 protected:
  FrameworkCall() : outer_(std::exchange(innermost_, this)) {}
  ~FrameworkCall() { innermost_ = outer_; }

  FrameworkCall* outer() const { return outer_; }

 private:
  static inline LOCKSTEP_THREAD_LOCAL FrameworkCall* innermost_ = nullptr;
  FrameworkCall* const outer_;
};

}  // namespace lockstep
