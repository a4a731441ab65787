#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace lockstep {

struct ShowOptions {
  std::vector<std::filesystem::path> paths;
  // An empty filter lets all through. Numbers are written "3", "4-7" or "100-".
  std::vector<std::string> ranks;
  std::vector<std::string> groups;
  std::vector<std::string> positions;
  std::string format;  // If empty, the output's ending decides.
  std::optional<std::filesystem::path> output;
  bool redact = false;
};

int Show(const ShowOptions& options);

}  // namespace lockstep
