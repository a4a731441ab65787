#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "collector/model/settings.h"
#include "viewer/operators/options.h"

namespace lockstep {

enum class OnFault { kAsJobAsks, kReport, kAbort };

struct SessionOptions {
  Settings settings;
  std::optional<std::filesystem::path> trace_dir;
  OnFault on_fault = OnFault::kAsJobAsks;
  bool insecure = false;
  OperatorOptions operators;
};

struct RunOptions : SessionOptions {
  std::string collector;  // Empty for the embedded one.
  std::vector<std::string> command;
};

struct CollectOptions : SessionOptions {
  std::string listen = "tcp://127.0.0.1:7400";
};

int Run(RunOptions options);
int Collect(const CollectOptions& options);

}  // namespace lockstep
