#pragma once

#include <filesystem>
#include <vector>

#include "collector/engine.h"
#include "collector/finding.h"
#include "collector/settings.h"

namespace lockstep {

struct Replayed {
  std::unique_ptr<Engine> engine;  // Concluded. Its model is as the records left it.
  Report report;
};

// Analyses the traces and dumps at or under `paths`. Whatever `overrides` sets replaces or adds to
// the settings that a collector stored. Throws InputError if there is nothing to read.
Replayed Replay(const std::vector<std::filesystem::path>& paths, const Settings& overrides = {},
                CallObserver* observer = nullptr);

}  // namespace lockstep
