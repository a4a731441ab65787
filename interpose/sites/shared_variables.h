// Reads globals and closure cells. Unlike a frame's own slots, another thread may rebind them at
// any moment, and so free the value or the dict's table.
#pragma once

#include <array>
#include <cstdint>

#include "interpose/sites/code_object.h"
#include "interpose/sites/frame_walk.h"

namespace lockstep {

// The first bytes of an object: enough for the largest header of a str, and a label's characters.
struct ObjectCopy {
  alignas(8) std::array<char, 80 + 4 * kMaxLabelBytes> bytes;
};

// Copies the variable's value, if it is an exact str or int, and returns the copy's address or 0.
// `frame` is the calling thread's. `dict_position` is where the name was last found.
Object CopySharedValue(const Python& python, const RawFrame& frame, Variable variable,
                       uint16_t& dict_position, ObjectCopy& copy);

}  // namespace lockstep
