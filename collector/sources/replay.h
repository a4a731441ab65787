#pragma once

#include <filesystem>
#include <vector>

#include "collector/engine/engine.h"
#include "collector/model/settings.h"
#include "collector/wording/finding.h"

namespace lockstep {

struct Replayed {
  std::unique_ptr<Engine> engine;  // Concluded. Its model is as the records left it.
  Report report;
};

// Analyses the traces, dumps and logs at or under `paths`. Whatever `overrides` sets replaces or
// adds to the settings that a collector stored. Throws InputError if there is nothing to read.
Replayed Replay(const std::vector<std::filesystem::path>& paths, const Settings& overrides = {},
                CallObserver* observer = nullptr);

}  // namespace lockstep
