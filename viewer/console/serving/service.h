#pragma once

#include <memory>

#include "viewer/live/attachment.h"

namespace lockstep {

// Answers the consoles that are attached to a collector. Without one it costs nothing.
std::unique_ptr<Attachment> MakeConsoleService();

}  // namespace lockstep
