#pragma once

#include <filesystem>
#include <optional>

#include "collector/model/settings.h"

namespace lockstep {

enum class OnFault { kAsJobAsks, kReport, kAbort };

struct SessionOptions {
  Settings settings;
  std::optional<std::filesystem::path> trace_dir;
  OnFault on_fault = OnFault::kAsJobAsks;
  bool insecure = false;
};

}  // namespace lockstep
