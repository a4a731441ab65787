// Finds the `for` loops around an instruction, and the variables that they assign.
#pragma once

#include <cstdint>
#include <string_view>
#include <vector>

#include "interpose/sites/layouts/python_layout.h"

namespace lockstep {

struct LoopTarget {
  Op store;        // kStoreFast, kStoreDeref, kStoreName or kStoreGlobal.
  uint32_t index;  // The store's argument.
};

struct Loop {
  int unit;  // Of its FOR_ITER.
  std::vector<LoopTarget> targets;
};

// Outermost first. `bytecode` must be free of instrumented lines and instructions, and
// `exception_table` empty before 3.12. Any bytes are safe to pass.
std::vector<Loop> EnclosingLoops(const PythonLayout& layout, std::string_view bytecode,
                                 std::string_view exception_table, int unit);

}  // namespace lockstep
