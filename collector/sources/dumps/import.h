#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "collector/engine/engine.h"

namespace lockstep {

// Feeds the Flight Recorder dumps among `files` to `engine` and concludes it. Empty if none of them
// is a dump. Throws InputError if there are dumps but none can be used.
std::optional<Report> ImportDumps(const std::vector<std::filesystem::path>& files, Engine& engine);

}  // namespace lockstep
