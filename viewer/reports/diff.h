#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace lockstep {

struct DiffOptions {
  std::vector<std::filesystem::path> paths;  // A and B.
  std::string format;                        // If empty, the output's ending decides.
  std::optional<std::filesystem::path> output;
  bool redact = false;
};

int Diff(const DiffOptions& options);

}  // namespace lockstep
