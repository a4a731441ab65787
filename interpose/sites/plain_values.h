// Reads the values that may explain which way a condition went. No tensor is looked into.
#pragma once

#include "interpose/sites/frame_walk.h"

namespace lockstep {

// Adds those of the frame's variables, and of the globals that it uses, under frame `index`.
void AddPlainValues(const ObjectReader& reader, const RawFrame& frame, uint32_t index,
                    std::vector<PlainValue>& values);

}  // namespace lockstep
