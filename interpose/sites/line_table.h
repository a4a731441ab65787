#pragma once

#include <cstdint>
#include <string_view>

namespace lockstep {

// The line of the instruction at `unit`, counted in two bytes, by the line table of CPython
// 3.`minor`. An instruction that has no line takes the one before it. Any bytes are safe to pass.
uint32_t LineAt(int minor, std::string_view table, int first_line, int unit);

}  // namespace lockstep
