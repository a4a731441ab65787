#pragma once

#include <optional>
#include <string>

namespace lockstep {

struct OperatorOptions {
  std::optional<std::string> metrics_address;
  std::optional<std::string> hook_command;
};

}  // namespace lockstep
