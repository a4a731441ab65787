#include "collector/sources/snapshots/import.h"

#include <fmt/format.h>

#include <deque>
#include <fstream>

#include "collector/sources/snapshots/analysis.h"
#include "collector/sources/snapshots/watched_job.h"
#include "proto/format.h"
#include "proto/snapshot_file.h"

namespace lockstep {
namespace {

// Empty if the file is none. Throws InputError as DecodeSnapshot does.
std::optional<pb::Snapshot> ReadSnapshot(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  std::string bytes(kSnapshotMarkStart.size(), '\0');
  if (!file.read(bytes.data(), std::ssize(bytes)) || bytes != kSnapshotMarkStart) return {};
  const auto size = static_cast<size_t>(file.seekg(0, std::ios::end).tellg());
  if (size > kMaxSnapshotBytes)
    throw InputError(fmt::format("is larger than the limit of {} MiB", kMaxSnapshotBytes >> 20));
  bytes.resize(size);
  file.seekg(0).read(bytes.data(), std::ssize(bytes));
  pb::Snapshot snapshot = DecodeSnapshot(bytes);
  snapshots::Validate(snapshot);
  return snapshot;
}

}  // namespace

std::optional<Report> ImportSnapshots(const std::vector<std::filesystem::path>& files,
                                      Engine& engine) {
  std::deque<pb::Snapshot> taken;
  std::vector<std::string> remarks;
  for (const std::filesystem::path& path : files) {
    try {
      if (std::optional<pb::Snapshot> snapshot = ReadSnapshot(path))
        taken.push_back(std::move(*snapshot));
    } catch (const InputError& error) {
      remarks.push_back(fmt::format("{} {}", path.string(), error.what()));
    }
  }
  if (taken.empty() && remarks.empty()) return std::nullopt;
  return AnalyseSnapshots(taken, std::move(remarks), engine);
}

}  // namespace lockstep
