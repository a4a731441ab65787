#pragma once

#include <string>

namespace lockstep {

struct WatchOptions {
  std::string target;  // An address or a path. Empty for the newest trace.
  bool insecure = false;
};

int Watch(const WatchOptions& options);

}  // namespace lockstep
