#pragma once

#include "viewer/cli/common.h"
#include "viewer/reports/analyze.h"

namespace lockstep {

inline void AddAnalyze(CLI::App& app, Action& action) {
  CLI::App* analyze = app.add_subcommand("analyze", "Report the faults in a trace");
  auto& options = Bind<AnalyzeOptions>(*analyze, action, Analyze);
  analyze->add_option("PATH", options.paths, "Trace folders or files")->required()->type_name("");
  analyze->add_option("--format", options.format, "text (default) or json")
      ->type_name("FORMAT")
      ->check(CLI::IsMember({"text", "json"}).description(""));
  analyze
      ->add_option_function<std::string>(
          "-o,--output", [&options](const std::string& path) { options.output = path; },
          "Write the report to this file")
      ->type_name("FILE");
  analyze->add_flag("--strict", options.strict, "Exit 1 on a warning too");
  AddSettings(*analyze, options.settings);
  analyze->footer(
      "Example:\n  lockstep analyze lockstep-traces/20260105-093012-4711\n\n"
      "Exits 0 with no error finding, 1 with one, and 2 on unusable input.");
}

inline void AddReportCommands(CLI::App& app, Action& action) { AddAnalyze(app, action); }

}  // namespace lockstep
