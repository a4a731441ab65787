#pragma once

#include <filesystem>
#include <vector>

#include "collector/finding.h"
#include "collector/settings.h"

namespace lockstep {

// Analyses the trace files at or under `paths`. Whatever `overrides` sets replaces or adds to the
// settings that a collector stored. Throws InputError if there is no trace to read.
Report Replay(const std::vector<std::filesystem::path>& paths, const Settings& overrides = {});

}  // namespace lockstep
