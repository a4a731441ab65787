// Sticky CUDA errors: a kernel has faulted, and every later call of the process fails the same way.
#pragma once

#include "interpose/runtime/session.h"

namespace lockstep {

inline constexpr int kUnknownDevice = -1;

// Returns whether this result of the driver or the runtime is sticky, and then reports it, once for
// each device. The default is the current device.
bool NoteIfFault(Session& session, int result, int device = kUnknownDevice);

}  // namespace lockstep
