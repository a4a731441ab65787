#pragma once

#include <cstdint>

#include "interpose/sites/python_runtime.h"

namespace lockstep {

// Permission to read the calling thread's Python frames directly, for the life of this object.
//
// They stand still while the thread is in a hook, with one exception: at exit the main thread frees
// the frames of daemon threads, even running ones. An atexit callback therefore withdraws the
// permission from other threads, and waits for those that hold it.
class OwnFrames {
 public:
  explicit OwnFrames(const Python& python);
  ~OwnFrames();
  OwnFrames(const OwnFrames&) = delete;
  OwnFrames& operator=(const OwnFrames&) = delete;

  // The innermost frame, or 0 if there is none or it may not be read.
  uintptr_t top() const { return top_; }
  // Its Python thread state, if there is a frame.
  uintptr_t thread() const { return thread_; }

  static void ResetAfterFork();

 private:
  uintptr_t thread_ = 0;
  uintptr_t top_ = 0;
  bool counted_ = false;
};

}  // namespace lockstep
