// Python exceptions that end the process, reported before its teardown begins.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>

#include "interpose/sites/stack.h"

namespace lockstep {

inline constexpr size_t kMaxExceptionMessageBytes = 2048;

struct FatalException {
  std::string type;  // As in "IndexError", without its module.
  std::string message;
  CallStack stack;                     // The traceback and its labels. No native frames.
  std::optional<int64_t> spawn_index;  // Set if torch.multiprocessing.spawn's _wrap caught it.
};

// Runs on the main thread, which holds the GIL, at most once in a process.
using FatalExceptionCallback = void (*)(const FatalException&);

// Reports an exception other than SystemExit that leaves the main thread's outermost frame, or
// that torch's _wrap or multiprocessing's Process._bootstrap catches. Forked children inherit it.
//
// Any thread may call this, with or without the GIL, and more than once. It takes effect when the
// main thread next runs Python. Returns false if there is no usable, initialised interpreter yet.
bool WatchFatalExceptions(FatalExceptionCallback callback);

}  // namespace lockstep
