#pragma once

#include "viewer/cli/common.h"

namespace lockstep {

inline void AddWatch(CLI::App&, Action&) {}

}  // namespace lockstep
