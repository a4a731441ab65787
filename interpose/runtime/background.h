// The shim's first thread. It samples stacks and watches the sender, and makes no CUDA call.
#pragma once

#include "interpose/runtime/session.h"

namespace lockstep {

// These return 0 or an errno. The second passes the session to `run`.
int StartBackgroundThread(Session& session);
int StartOwnThread(Session& session, void* (*run)(void*));

// Switches recording off if the sender has died or never came up.
void CheckSender(Session& session);

}  // namespace lockstep
