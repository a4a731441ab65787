#pragma once

#include "viewer/cli/common.h"
#include "viewer/operators/options.h"

namespace lockstep {

inline void AddOperatorOptions(CLI::App& command, OperatorOptions& options) {
  const auto add = [&command](const std::string& name, std::optional<std::string>& value,
                              const std::string& help) {
    const auto set = [&command, &value, name](const std::string& text) {
      const CLI::Option* elsewhere = command.get_option_no_throw("--collector");
      if (elsewhere != nullptr && elsewhere->count() > 0) {
        throw CLI::ValidationError(
            name, "with --collector, give this option to that `lockstep collect` instead");
      }
      if (text.empty()) throw CLI::ValidationError(name, "the value is empty; give one");
      value = text;
    };
    return command.add_option_function<std::string>(name, set, help);
  };
  add("--metrics", options.metrics_address,
      "Serve Prometheus metrics on this address, such as 127.0.0.1:9400")
      ->type_name("ADDR");
  add("--exec", options.hook_command,
      "Run a shell command for each error and warning, with its JSON on stdin")
      ->type_name("CMD");
}

}  // namespace lockstep
