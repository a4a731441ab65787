#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "collector/model/settings.h"

namespace lockstep {

struct AnalyzeOptions {
  Settings settings;
  std::vector<std::filesystem::path> paths;
  std::string format;  // If empty, the output's ending decides.
  std::optional<std::filesystem::path> output;
  bool strict = false;
  bool redact = false;
};

int Analyze(const AnalyzeOptions& options);

}  // namespace lockstep
