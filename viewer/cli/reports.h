#pragma once

#include "viewer/cli/common.h"
#include "viewer/reports/analyze.h"
#include "viewer/reports/show.h"

namespace lockstep {

template <typename Options>
void AddOutput(CLI::App& command, Options& options) {
  command
      .add_option_function<std::string>(
          "-o,--output", [&options](const std::string& path) { options.output = path; },
          "Write to this file")
      ->type_name("FILE");
  command.add_flag(
      "--redact", options.redact,
      "Leave out the values of variables, source text, exception messages and host names");
}

template <typename Options>
void AddInputAndOutput(CLI::App& command, Options& options) {
  command
      .add_option("PATH", options.paths, "Files or folders to read, or - to read a log from stdin")
      ->required()
      ->type_name("");
  AddOutput(command, options);
}

inline void AddAnalyze(CLI::App& app, Action& action) {
  CLI::App* analyze = app.add_subcommand(
      "analyze", "Explain a job from its log, its Flight Recorder dumps or its trace");
  auto& options = Bind<AnalyzeOptions>(*analyze, action, Analyze);
  Restrict(analyze->add_option("--format", options.format,
                               "The report's format (default: from the extension of -o, or text)"),
           {"text", "json", "html", "perfetto", "junit", "hosts"});
  AddInputAndOutput(*analyze, options);
  analyze->add_flag("--strict", options.strict, "Exit with 1 on a warning too");
  AddSettings(*analyze, options.settings);
  analyze->footer(
      "Examples:\n  lockstep analyze lockstep-traces/20260105-093012-4711\n"
      "  lockstep analyze trace --redact -o report.html\n  lockstep analyze slurm-4711.out\n\n"
      "It exits with 1 if it finds an error, with 0 if not, and with 2 if it cannot use the "
      "input.");
}

inline void AddShow(CLI::App& app, Action& action) {
  CLI::App* show = app.add_subcommand("show", "List the calls in a trace");
  auto& options = Bind<ShowOptions>(*show, action, Show);
  const auto add_filter = [&](const char* name, std::vector<std::string>& values, const char* type,
                              const char* help) {
    show->add_option(name, values, help)->type_name(type)->delimiter(',')->allow_extra_args(false);
  };
  add_filter("--rank", options.ranks, "LIST", "Only these ranks, such as 0,4-7");
  add_filter("--group", options.groups, "NAMES", "Only these groups, such as default,3");
  add_filter(
      "--position", options.positions, "LIST",
      "Only the calls with these numbers in each group, such as 27-29 or 100-. The first is 1");
  Restrict(show->add_option("--format", options.format,
                            "jsonl and json both write one object per line (default: from the "
                            "extension of -o, or text)"),
           {"text", "jsonl", "json"});
  AddInputAndOutput(*show, options);
  show->footer(
      "Examples:\n  lockstep show trace --group default --position 27-29\n"
      "  lockstep show trace --format jsonl | jq 'select(.state == \"pending\")'");
}

inline void AddReportCommands(CLI::App& app, Action& action) {
  AddAnalyze(app, action);
  AddShow(app, action);
}

}  // namespace lockstep
