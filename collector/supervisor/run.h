#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <vector>

#include "collector/diagnosis/grades.h"
#include "collector/session/options.h"

namespace lockstep {

struct Display;

enum class Guard { kOff, kOn, kStrict };

struct RunOptions : SessionOptions {
  std::string collector;  // Empty for the embedded one.
  std::optional<std::chrono::milliseconds> abort_grace;
  Guard guard = Guard::kOff;
  std::vector<std::string> command;
};

struct RunOutcome {
  int status = 0;  // As a shell would give it.
  bool aborted = false;
  bool was_checked = false;       // To its end, here or by the node that this one reports to.
  std::optional<Severity> worst;  // Of the findings that were made here.
};

// Runs a job with the shim preloaded. Throws InputError for options that cannot be used. If this
// process got a SIGINT and the job died of it, this process dies of it too.
RunOutcome Run(RunOptions options, const Display& display);

}  // namespace lockstep
