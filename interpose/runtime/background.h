// The shim's one thread. It polls the GPU, samples stacks and watches the sender.
#pragma once

#include "interpose/runtime/session.h"

namespace lockstep {

// Returns 0 or an errno.
int StartBackgroundThread(Session& session);

// Switches recording off if the sender has died or never came up.
void CheckSender(Session& session);

// Has `poll` called often, until it has returned false, for "nothing outstanding", for a while.
// It makes a system call only after such a pause.
void KeepPolling(Session& session, bool (*poll)(Session&));

}  // namespace lockstep
