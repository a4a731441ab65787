// The thread that polls the GPU. A driver can hold up a query for as long as the job is stuck in
// it, so nothing else runs on this thread, and nobody waits for it without a limit.
#pragma once

#include "interpose/runtime/session.h"

namespace lockstep {

// Has `poll` called often, until it has returned false, for "nothing outstanding", for a while.
// It makes a system call only after such a pause. The first call starts the thread.
void KeepPolling(Session& session, bool (*poll)(Session&));

// Waits for a poll that starts from now on, unless the driver is holding one up.
void AwaitPoll(Session& session);

// Lets the thread see that the session, or the job's last thread, has ended.
void WakePoller(Session& session);

}  // namespace lockstep
