#pragma once

#include <string>
#include <vector>

#include "collector/session/options.h"

namespace lockstep {

struct Display;

struct RunOptions : SessionOptions {
  std::string collector;  // Empty for the embedded one.
  std::vector<std::string> command;
};

struct RunOutcome {
  int status = 0;  // As a shell would give it.
  bool aborted = false;
};

// Runs a job with the shim preloaded. Throws InputError for options that cannot be used.
RunOutcome Run(RunOptions options, const Display& display);

}  // namespace lockstep
