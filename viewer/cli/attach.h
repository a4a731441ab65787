#pragma once

#include "viewer/cli/reports.h"
#include "viewer/live/attach.h"

namespace lockstep {

inline void AddAttach(CLI::App& app, Action& action) {
  CLI::App* attach =
      app.add_subcommand("attach", "Explain a running job that was started without lockstep");
  auto& options = Bind<AttachOptions>(*attach, action, Attach);
  attach
      ->add_option("PID", options.pids,
                   "The pid of a rank or of its launcher (default: find your job on this host)")
      ->type_name("");
  attach
      ->add_option_function<std::string>(
          "--watch",
          [&options](const std::string& text) {
            options.watch_for = DurationOf("--watch", text, std::chrono::milliseconds(1));
          },
          "Watch the job for this long (default: 1s)")
      ->type_name("DURATION");
  AnalyzeOptions& report = options.report;
  Restrict(attach->add_option("--format", report.format,
                              "The report's format (default: from the extension of -o, or text)"),
           {"text", "json", "html", "perfetto", "junit", "hosts"});
  AddOutput(*attach, report);
  attach->add_flag("--strict", report.strict, "Exit with 1 on a warning too");
  AddSettings(*attach, report.settings);
  CLI::Option* save = attach->add_option_function<std::string>(
      "--save", [&options](const std::string& path) { options.save = path; },
      "Save a snapshot in DIR for `lockstep analyze`, and print no report");
  save->type_name("DIR");
  for (const char* name : {"--format", "--output", "--redact", "--strict"}) save->excludes(name);
  attach->footer(
      "Examples:\n  lockstep attach\n"
      "  srun --overlap --jobid 4711 --ntasks-per-node 1 lockstep attach --save hung\n"
      "  lockstep analyze hung\n\n"
      "It only reads the job's memory, and neither stops nor changes the job.\n"
      "It exits with 1 if it finds an error, with 0 if not, and with 2 if it cannot read a job.");
}

}  // namespace lockstep
