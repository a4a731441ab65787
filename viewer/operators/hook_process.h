#pragma once

#include <sys/types.h>

#include <chrono>
#include <string>
#include <string_view>

namespace lockstep {

// Starts `command` under /bin/sh, in a session of its own, with `input` on its standard input and
// its output on our stderr. It is ended after `limit` and says itself if it fails, so it needs
// nobody to wait for it. Throws std::system_error.
pid_t StartHook(const std::string& command, std::string_view input, std::chrono::seconds limit);
// Reaps it, unless somebody else has.
bool HasHookEnded(pid_t pid);

}  // namespace lockstep
