#pragma once

#include <cstddef>
#include <filesystem>
#include <string>
#include <vector>

#include "collector/sources/traces/stream.h"

namespace lockstep {

inline constexpr int kMaxFolderDepth = 64;
inline constexpr size_t kMaxFiles = 1'000'000;

// What lies at and under the paths that a user gave, sorted by content.
struct Inventory {
  std::vector<TraceStream> streams;
  std::vector<std::filesystem::path> others;  // Readable files that are no traces.
  // Among the others.
  std::vector<std::filesystem::path> archives;
  std::vector<std::filesystem::path> dumps;
  std::vector<std::filesystem::path> pipes;  // Those given by name, or as "-". None has been read.
  std::vector<std::string> unreadable;       // A sentence for each.
};

// Throws InputError for a path that does not exist, a newer format, or more than the limits.
Inventory TakeInventory(const std::vector<std::filesystem::path>& paths);

}  // namespace lockstep
