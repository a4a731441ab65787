#pragma once

namespace lockstep {

// Runs a program as nobody's child, in a session of its own, with /dev/null, the job's stderr,
// `memory_fd` and a pidfd of this process. Call it with all signals blocked. Returns 0 or an errno.
int RunDetached(char* const* arguments, char* const* environment, int memory_fd);

}  // namespace lockstep
