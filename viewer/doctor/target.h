#pragma once

#include <string>
#include <vector>

namespace lockstep::doctor {

// The part of a command that decides which libraries its ranks get.
struct Target {
  std::vector<std::string> wrappers;  // The words before the program, such as `conda run -n gpu`.
  std::string program;                // A Python, a script, or the path of a compiled program.
  bool is_native = false;
};

// Throws InputError if the command does not show it.
Target FindTarget(const std::vector<std::string>& command);

}  // namespace lockstep::doctor
