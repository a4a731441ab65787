#pragma once

#include <memory>

#include "collector/session/check_observer.h"

namespace lockstep {

// Answers the consoles that are attached to a collector. Without one it costs nothing.
std::unique_ptr<CheckObserver> MakeConsoleService();

}  // namespace lockstep
