#include <CLI/CLI.hpp>
#include <map>

#include "viewer/announcer.h"
#include "viewer/commands.h"
#include "viewer/text_report.h"

namespace lockstep {
namespace {

Micros ParseDuration(const std::string& text) {
  const std::map<std::string, Micros> units{{"ms", kMillisecond},
                                            {"s", kSecond},
                                            {"m", 60 * kSecond},
                                            {"min", 60 * kSecond},
                                            {"h", 3600 * kSecond}};
  char* unit = nullptr;
  const double amount = std::strtod(text.c_str(), &unit);
  const auto found = units.find(unit);
  const double micros = found == units.end() ? 0 : amount * static_cast<double>(found->second);
  if (!(micros >= kMillisecond && micros < 1e15)) {
    throw CLI::ValidationError("--stall-after",
                               "'" + text + "' is not a duration; write it like 15s, 500ms or 2m");
  }
  return static_cast<Micros>(micros / kMillisecond) * kMillisecond;
}

std::string CheckSite(const std::string& site) {
  const size_t colon = site.rfind(':');
  const bool valid = colon != site.npos && colon > 0 && colon + 1 < site.size() &&
                     site.find_first_not_of("0123456789", colon + 1) == site.npos;
  return valid ? "" : "'" + site + "' is not FILE:LINE; write it like train.py:22";
}

std::vector<CLI::Option*> AddSettings(CLI::App& command, Settings& settings) {
  const auto set_stall = [&settings](const std::string& text) {
    settings.stall_after = ParseDuration(text);
  };
  return {command
              .add_option_function<std::string>("--stall-after", set_stall,
                                                "Make a wait of this length an error, such as 15s")
              ->type_name("DURATION"),
          command
              .add_option("--ignore", settings.ignored_sites,
                          "Silence a site's warnings; may be repeated")
              ->type_name("FILE:LINE")
              ->allow_extra_args(false)
              ->check(CheckSite)};
}

void AddWatchOptions(CLI::App& command, WatchOptions& options, const std::string& trace_help,
                     const std::string& fault_help) {
  command
      .add_option_function<std::string>(
          "--trace-dir", [&options](const std::string& path) { options.trace_dir = path; },
          trace_help)
      ->type_name("DIR");
  command
      .add_option_function<std::string>(
          "--on-fault",
          [&options](const std::string& action) { options.abort_on_fault = action == "abort"; },
          fault_help)
      ->type_name("ACTION")
      ->check(CLI::IsMember({"report", "abort"}).description(""));
}

CLI::App* AddRun(CLI::App& app, RunOptions& options) {
  CLI::App* run = app.add_subcommand("run", "Run a job and report its faults as they happen");
  AddWatchOptions(*run, options, "Keep the trace here (default: a new folder in ./lockstep-traces)",
                  "On an error: report (default), or abort the job and exit 86");
  const std::vector<CLI::Option*> settings = AddSettings(*run, options.settings);
  CLI::Option* collector = run->add_option("--collector", options.collector,
                                           "Report to a `lockstep collect` at this address")
                               ->type_name("ADDR");
  for (CLI::Option* setting : settings) collector->excludes(setting);
  run->add_option("COMMAND", options.command, "The job's command, after --")
      ->required()
      ->type_name("");
  run->positionals_at_end();
  run->footer(
      "Example:\n  lockstep run --on-fault abort -- torchrun --nproc-per-node 8 train.py\n\n"
      "Exits with the job's own code, or 86 if --on-fault abort ended it.");
  return run;
}

CLI::App* AddCollect(CLI::App& app, CollectOptions& options) {
  CLI::App* collect =
      app.add_subcommand("collect", "Run a collector for jobs that are started apart");
  collect
      ->add_option("--listen", options.listen, "A ZeroMQ address (default: " + options.listen + ")")
      ->type_name("ADDR");
  AddWatchOptions(*collect, options, "Keep the trace and findings.jsonl here",
                  "On an error: report (default), or abort a job that allows it");
  AddSettings(*collect, options.settings);
  collect->footer(
      "Example:\n  lockstep collect --trace-dir trace &\n"
      "  lockstep run --collector tcp://127.0.0.1:7400 -- torchrun --nproc-per-node 8 train.py\n\n"
      "Stops on SIGTERM or Ctrl-C.");
  return collect;
}

void AddAnalyze(CLI::App& app, AnalyzeOptions& options) {
  CLI::App* analyze = app.add_subcommand("analyze", "Report the faults in a trace");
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

int Main(int argc, char** argv) {
  CLI::App app(
      "Names the rank, the line and the key when a distributed job's collectives go wrong.\n\n"
      "  lockstep run -- torchrun --nproc-per-node 8 train.py\n"
      "  lockstep analyze lockstep-traces/FOLDER\n",
      "lockstep");
  app.set_version_flag("--version", "lockstep " LOCKSTEP_VERSION);
  app.get_formatter()->column_width(28);
  app.require_subcommand(0, 1);
  RunOptions run_options;
  CollectOptions collect_options;
  AnalyzeOptions analyze_options;
  const CLI::App* run = AddRun(app, run_options);
  const CLI::App* collect = AddCollect(app, collect_options);
  AddAnalyze(app, analyze_options);

  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    if (error.get_exit_code() == 0) return app.exit(error);
    const std::vector<CLI::App*> chosen = app.get_subcommands();
    // A mistyped flag takes its value with it, and so also looks like a missing argument.
    std::vector<std::string> unknown = app.remaining(true);
    std::erase(unknown, "--");
    Say("lockstep: " +
        Printable(unknown.empty() ? error.what() : "unknown argument " + unknown.front()) +
        "\nSee `lockstep " + (chosen.empty() ? "" : chosen.front()->get_name() + " ") +
        "--help`.\n");
    return kExitUnusableInput;
  }
  if (app.get_subcommands().empty()) {
    Say(app.help());
    return kExitUnusableInput;
  }
  if (run->parsed()) return Run(std::move(run_options));
  return collect->parsed() ? Collect(collect_options) : Analyze(analyze_options);
}

}  // namespace
}  // namespace lockstep

int main(int argc, char** argv) {
  try {
    return lockstep::Main(argc, argv);
  } catch (const std::exception& error) {
    lockstep::Say("lockstep: " + lockstep::Printable(error.what()) + "\n");
    return lockstep::kExitUnusableInput;
  }
}
