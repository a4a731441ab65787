#pragma once

#include <memory>
#include <string>

#include "collector/session/check_observer.h"

namespace lockstep {

// Serves /metrics at HOST:PORT, or at PORT on loopback, from threads that never touch the engine.
// Throws InputError if the address is malformed or taken.
std::unique_ptr<CheckObserver> MakeMetricsServer(const std::string& address);

}  // namespace lockstep
