#pragma once

#include <sys/types.h>

#include <chrono>
#include <filesystem>
#include <optional>
#include <vector>

#include "viewer/reports/analyze.h"

namespace lockstep {

struct AttachOptions {
  std::vector<pid_t> pids;
  std::chrono::milliseconds watch_for{1000};
  std::optional<std::filesystem::path> save;
  AnalyzeOptions report;  // Without its paths.
};

int Attach(const AttachOptions& options);

}  // namespace lockstep
