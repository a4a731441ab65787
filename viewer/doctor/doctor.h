#pragma once

#include <string>
#include <vector>

namespace lockstep {

struct DoctorOptions {
  std::vector<std::string> command;  // Empty for the python3 on PATH.
  std::string collector;
  bool insecure = false;
  int timeout_s = 180;
};

// Says what lockstep would see of the command, which it does not run.
int Doctor(const DoctorOptions& options);

}  // namespace lockstep
