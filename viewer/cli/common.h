#pragma once

#include <fmt/format.h>

#include <CLI/CLI.hpp>
#include <functional>
#include <memory>

#include "collector/model/settings.h"
#include "proto/variables.h"

// The headers in this folder are for main.cc alone, since CLI11 is slow to compile.

namespace lockstep {

// The command that the arguments chose. It returns the exit code.
using Action = std::function<int()>;

// Returns the options for the parser to fill. `run` gets them if `command` is chosen.
template <typename Options, typename Run>
Options& Bind(CLI::App& command, Action& action, Run run) {
  const auto options = std::make_shared<Options>();
  command.callback([&action, options, run] { action = [options, run] { return run(*options); }; });
  return *options;
}

inline CLI::Option* AddInsecure(CLI::App& command, bool& insecure) {
  return command.add_flag("--insecure", insecure, "Use TCP without an access key or encryption");
}

// The choices become the type's name, as in "report|abort", where completion finds them.
inline void Restrict(CLI::Option* option, const std::vector<std::string>& choices) {
  option->type_name(fmt::to_string(fmt::join(choices, "|")))
      ->check(CLI::IsMember(choices).description(""));
}

inline std::chrono::milliseconds DurationOf(const std::string& flag, const std::string& text,
                                            std::chrono::milliseconds least) {
  const std::optional<std::chrono::milliseconds> duration = ParseDuration(text);
  if (!duration || *duration < least) {
    throw CLI::ValidationError(flag,
                               "'" + text + "' is not a duration; write it like 15s, 500ms or 2m");
  }
  return *duration;
}

inline std::string CheckSite(const std::string& site) {
  const size_t colon = site.rfind(':');
  const bool valid = colon != site.npos && colon > 0 && colon + 1 < site.size() &&
                     site.find_first_not_of("0123456789", colon + 1) == site.npos;
  return valid ? "" : "'" + site + "' is not FILE:LINE; write it like train.py:22";
}

inline std::vector<CLI::Option*> AddSettings(CLI::App& command, Settings& settings) {
  const auto set_stall = [&settings](const std::string& text) {
    settings.stall_after =
        DurationOf("--stall-after", text, std::chrono::milliseconds(1)).count() * kMillisecond;
  };
  const auto add_sites = [&command](const char* flag, std::vector<std::string>& sites,
                                    const char* help) {
    return command.add_option(flag, sites, help)
        ->type_name("FILE:LINE")
        ->allow_extra_args(false)
        ->check(CheckSite);
  };
  return {
      command
          .add_option_function<std::string>("--stall-after", set_stall,
                                            "Count a wait of this length, such as 10m, as an error")
          ->type_name("DURATION"),
      add_sites("--ignore", settings.ignored_sites,
                "Silence the warnings and notes about this line (may be repeated)"),
      add_sites("--idle", settings.idle_sites,
                "Let ranks wait at this line beyond --stall-after (may be repeated)")};
}

}  // namespace lockstep
