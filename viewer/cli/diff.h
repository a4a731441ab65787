#pragma once

#include "viewer/cli/common.h"
#include "viewer/reports/diff.h"

namespace lockstep {

inline void AddDiff(CLI::App& app, Action& action) {
  CLI::App* diff = app.add_subcommand("diff", "Compare the calls of two runs");
  auto& options = Bind<DiffOptions>(*diff, action, Diff);
  diff->add_option("PATH", options.paths,
                   "The traces of the two runs, which the output calls A and B")
      ->required()
      ->expected(2)
      ->type_name("");
  Restrict(diff->add_option("--format", options.format,
                            "The report's format (default: from the extension of -o, or text)"),
           {"text", "json"});
  diff->add_option_function<std::string>(
          "-o,--output", [&options](const std::string& path) { options.output = path; },
          "Write to this file")
      ->type_name("FILE");
  diff->add_flag("--redact", options.redact, "Leave out the values of variables, and source text");
  diff->footer(
      "Example:\n  lockstep diff trace-of-main trace-of-branch\n\n"
      "It exits with 0 if the calls are the same, with 1 if they differ, and with 2 on unusable "
      "input.");
}

}  // namespace lockstep
