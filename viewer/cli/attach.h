#pragma once

#include "viewer/cli/reports.h"
#include "viewer/live/attach.h"

namespace lockstep {

inline void AddAttach(CLI::App& app, Action& action) {
  CLI::App* attach =
      app.add_subcommand("attach", "Explain a running job that lockstep did not start");
  auto& options = Bind<AttachOptions>(*attach, action, Attach);
  attach->add_option("PID", options.pids, "A rank, or any ancestor of ranks")->type_name("");
  attach
      ->add_option_function<std::string>(
          "--watch",
          [&options](const std::string& text) {
            options.watch_for = DurationOf("--watch", text, std::chrono::milliseconds(1));
          },
          "Watch the job for this long (1s)")
      ->type_name("DURATION");
  AnalyzeOptions& report = options.report;
  Restrict(attach->add_option("--format", report.format, "By default, as FILE ends, or text"),
           {"text", "json", "html", "perfetto", "junit", "hosts"});
  AddOutput(*attach, report);
  attach->add_flag("--strict", report.strict, "Exit 1 on a warning too");
  AddSettings(*attach, report.settings);
  CLI::Option* save = attach->add_option_function<std::string>(
      "--save", [&options](const std::string& path) { options.save = path; },
      "Keep what was seen for `analyze`, and give no report");
  save->type_name("DIR");
  for (const char* name : {"--format", "--output", "--redact", "--strict"}) save->excludes(name);
  attach->footer(
      "Examples:\n  lockstep attach\n"
      "  srun --overlap --jobid 4711 lockstep attach --save hung; lockstep analyze hung\n\n"
      "It only reads the job's memory, and neither stops nor changes the job.\n"
      "Exits 0 with no error finding, 1 with one, and 2 if no job can be read.");
}

}  // namespace lockstep
