#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "collector/settings.h"

// Each command returns its exit code, and throws InputError for input that it cannot use.
namespace lockstep {

inline constexpr int kExitFault = 1;
inline constexpr int kExitUnusableInput = 2;
inline constexpr int kExitAborted = 86;

struct WatchOptions {
  Settings settings;
  std::optional<std::filesystem::path> trace_dir;
  bool abort_on_fault = false;
};

struct RunOptions : WatchOptions {
  std::string collector;  // Empty for the embedded one.
  std::vector<std::string> command;
};

struct CollectOptions : WatchOptions {
  std::string listen = "tcp://127.0.0.1:7400";
};

struct AnalyzeOptions {
  Settings settings;
  std::vector<std::filesystem::path> paths;
  std::string format = "text";
  std::optional<std::filesystem::path> output;
  bool strict = false;
};

int Run(RunOptions options);
int Collect(const CollectOptions& options);
int Analyze(const AnalyzeOptions& options);

}  // namespace lockstep
