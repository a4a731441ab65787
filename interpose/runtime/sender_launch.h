#pragma once

#include <string>

#include "interpose/ring/shared_memory.h"

namespace lockstep {

// Makes the shared memory and starts a sender on it, leaving no descriptor or child in the job.
// Returns null with the reason in `failure`.
SharedMemory* LaunchSender(std::string& failure);

}  // namespace lockstep
