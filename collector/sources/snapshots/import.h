#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "collector/engine/engine.h"

namespace lockstep {

// Feeds the snapshots of `lockstep attach` among `files` to `engine` and concludes it. Empty if
// none of them is one. Throws InputError if there are snapshots but none can be used.
std::optional<Report> ImportSnapshots(const std::vector<std::filesystem::path>& files,
                                      Engine& engine);

}  // namespace lockstep
