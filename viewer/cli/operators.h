#pragma once

#include "viewer/cli/common.h"
#include "viewer/operators/options.h"

namespace lockstep {

inline void AddOperatorOptions(CLI::App&, OperatorOptions&) {}

}  // namespace lockstep
