#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "collector/settings.h"

namespace lockstep {

struct AnalyzeOptions {
  Settings settings;
  std::vector<std::filesystem::path> paths;
  std::string format = "text";
  std::optional<std::filesystem::path> output;
  bool strict = false;
};

int Analyze(const AnalyzeOptions& options);

}  // namespace lockstep
