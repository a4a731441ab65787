#pragma once

#include <filesystem>
#include <vector>

#include "collector/sources/dumps/importer.h"

namespace lockstep {

// Gives the importer the Flight Recorder dumps among `files`, which are known by their content.
void ReadDumps(const std::vector<std::filesystem::path>& files, dumps::Importer& importer);

}  // namespace lockstep
