#pragma once

#include <elfutils/libdw.h>

#include <cstdint>
#include <vector>

#include "interpose/sites/symbolizer.h"

namespace lockstep {

// The functions at `address` with their files and lines, inlined ones first. Names are mangled
// where DWARF has them so, and `module` is unset.
std::vector<NativeFrame> FindDebugFrames(Dwarf* dwarf, uint64_t address);

}  // namespace lockstep
