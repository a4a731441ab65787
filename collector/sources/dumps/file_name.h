#pragma once

#include <filesystem>
#include <optional>
#include <string>

#include "collector/model/units.h"

namespace lockstep::dumps {

// What a dump's path says. PyTorch writes the rank nowhere else.
struct FileName {
  std::optional<Rank> rank;
  std::filesystem::path folder;
  std::string series;  // Its name without the rank, the extension and the marks of a copy.
};

FileName ParseFileName(const std::filesystem::path& path);

}  // namespace lockstep::dumps
