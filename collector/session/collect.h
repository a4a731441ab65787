#pragma once

#include <string>

#include "collector/session/options.h"

namespace lockstep {

struct Display;

struct CollectOptions : SessionOptions {
  std::string listen = "tcp://127.0.0.1:7400";
};

// Collects until a signal comes. True if it stopped because it had aborted a job.
bool Collect(const CollectOptions& options, const Display& display);

}  // namespace lockstep
