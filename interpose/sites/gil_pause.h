#pragma once

#include <pthread.h>

#include "interpose/sites/python_runtime.h"

namespace lockstep {

// Keeps other threads from running Python for the life of this object, if none is running it now.
//
// The GIL is a flag that changes only under a mutex. Whoever holds that mutex while the flag is
// clear knows that nobody has the GIL or can take it. This never waits, and unlike taking the GIL
// it changes nothing in the interpreter. Keep it for a few reads only.
class GilPause {
 public:
  explicit GilPause(const Python& python);
  ~GilPause();
  GilPause(const GilPause&) = delete;

  // If not, any object that another thread can reach may be freed at any moment.
  bool holds() const { return mutex_ != nullptr; }

 private:
  pthread_mutex_t* mutex_ = nullptr;
};

}  // namespace lockstep
