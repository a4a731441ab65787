#pragma once

#include <cstdint>
#include <vector>

#include "interpose/sites/module_map.h"
#include "interpose/sites/stack_slice.h"

namespace lockstep {

// Return addresses, innermost first, as far as they can be established. The first is the slice's
// pc, which follows its system call as a return address follows a call.
std::vector<uint64_t> UnwindSlice(ModuleMap& modules, const StackSlice& slice);

}  // namespace lockstep
