// Whether this process records. A hook that gets no session only forwards its call.
#pragma once

#include <atomic>
#include <string_view>

#include "interpose/runtime/session.h"

namespace lockstep {

// Only arming.cc writes it.
inline constinit std::atomic<Session*> current_session = nullptr;

// Never arms. Async-signal-safe.
inline Session* CurrentSession() { return current_session.load(std::memory_order_acquire); }

// Arms a process that has shown that it uses PyTorch or NCCL, unless it is a forked child.
Session* ArmAtFirstUse();
inline Session* Arm() {
  Session* session = CurrentSession();
  return session != nullptr ? session : ArmAtFirstUse();
}

// For hooks that prepare a group.
Session* ArmEvenIfForked();

// The same, for hooks that make a group or a communicator. The process is a rank from now on.
Session* ArmRank();

// Stops recording for good, and says why.
void SwitchOff(std::string_view reason);

// Prints one line. A process that is no rank stays silent, unless it becomes one.
void Warn(std::string_view text);

}  // namespace lockstep
