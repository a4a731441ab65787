#pragma once

#include <optional>
#include <vector>

#include "interpose/attach/frames.h"

namespace lockstep::attach {

// The calls that PyTorch's Flight Recorders hold in a process's memory. Empty if there is no
// recorder that is on, and laid out as we know it. The target must have a Python.
std::optional<pb::RecordedCalls> ReadFlightRecorders(Target& target, FrameReader& frames);

}  // namespace lockstep::attach
