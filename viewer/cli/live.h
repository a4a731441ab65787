#pragma once

#include <cstdio>

#include "collector/wording/finding.h"
#include "proto/key.h"
#include "viewer/cli/common.h"
#include "viewer/cli/operators.h"
#include "viewer/exit_codes.h"
#include "viewer/live/commands.h"

namespace lockstep {

inline void AddSessionOptions(CLI::App& command, SessionOptions& options,
                              OperatorOptions& operators, const std::string& trace_help,
                              const std::string& fault_help) {
  command
      .add_option_function<std::string>(
          "--trace-dir", [&options](const std::string& path) { options.trace_dir = path; },
          trace_help)
      ->type_name("DIR");
  const auto set_action = [&options](const std::string& action) {
    options.on_fault = action == "abort" ? OnFault::kAbort : OnFault::kReport;
  };
  Restrict(command.add_option_function<std::string>("--on-fault", set_action, fault_help),
           {"report", "abort"});
  AddInsecure(command, options.insecure);
  AddOperatorOptions(command, operators);
}

inline void AddGuard(CLI::App& run, Guard& guard) {
  const auto set = [&guard](const CLI::results_t& values) {
    // CLI11 gives a bare flag the value "true".
    if (values.back() != "true" && values.back() != "strict")
      throw CLI::ValidationError("--guard", "write --guard or --guard=strict");
    guard = values.back() == "strict" ? Guard::kStrict : Guard::kOn;
    return true;
  };
  run.add_option("--guard", set,
                 "Raise an exception instead of running a collective on which the ranks disagree. "
                 "With --guard=strict, any difference in key or source line counts too")
      ->expected(0)
      ->type_name("")
      ->multi_option_policy(CLI::MultiOptionPolicy::TakeLast);
}

inline void AddRun(CLI::App& app, Action& action) {
  CLI::App* run = app.add_subcommand("run", "Run a job and report its faults as they happen");
  auto& options = Bind<RunArguments>(*run, action, RunCommand);
  AddSessionOptions(*run, options, options.operators,
                    "Keep the trace here (default: a new folder in ./lockstep-traces)",
                    "On an error, report it (the default), or end the job and exit with 86");
  const auto set_grace = [&options](const std::string& text) {
    options.abort_grace = DurationOf("--abort-grace", text, {});
  };
  run->add_option_function<std::string>(
         "--abort-grace", set_grace,
         "When ending the job, wait this long between SIGTERM and SIGKILL (default: 5s)")
      ->type_name("DURATION");
  AddGuard(*run, options.guard);
  const std::vector<CLI::Option*> settings = AddSettings(*run, options.settings);
  CLI::Option* collector =
      run->add_option("--collector", options.collector,
                      "Send the calls to the `lockstep collect` at this address")
          ->type_name("ADDR");
  for (CLI::Option* setting : settings) collector->excludes(setting);
  const auto set_gate = [&options](const std::string& name) {
    for (const Severity severity : {Severity::kError, Severity::kWarning, Severity::kNote}) {
      if (NameOf(severity) == name) options.fail_on = severity;
    }
  };
  Restrict(run->add_option_function<std::string>("--fail-on", set_gate,
                                                 "Exit with 1 if there is a finding of this "
                                                 "severity or worse, even if the job succeeds")
               ->excludes(collector),
           {"error", "warning", "note"});
  run->add_option("COMMAND", options.command, "The job's command, after --")
      ->required()
      ->type_name("");
  run->positionals_at_end();
  run->footer(
      "Example:\n  lockstep run --on-fault abort -- torchrun --nproc-per-node 8 train.py\n\n"
      "It exits with the job's own code, with 1 for --fail-on, or with 86 if lockstep ended the "
      "job.");
}

inline void AddCollect(CLI::App& app, Action& action) {
  CLI::App* collect = app.add_subcommand(
      "collect", "Check jobs that are started elsewhere with `lockstep run --collector`");
  auto& options = Bind<CollectArguments>(*collect, action, CollectCommand);
  collect
      ->add_option("--listen", options.listen,
                   "Listen on this tcp:// or ipc:// address (default: " + options.listen + ")")
      ->type_name("ADDR");
  AddSessionOptions(*collect, options, options.operators, "Keep the trace and findings.jsonl here",
                    "By default, end the jobs that ask for it and keep running. With report, never "
                    "end a job. With abort, exit with 86 after ending one");
  AddSettings(*collect, options.settings);
  collect->footer(
      "Example:\n  lockstep collect --trace-dir trace &\n"
      "  lockstep run --collector tcp://127.0.0.1:7400 -- torchrun --nproc-per-node 8 train.py\n\n"
      "It runs until it gets SIGTERM or Ctrl-C.");
}

inline void AddKey(CLI::App& app, Action& action) {
  app.add_subcommand("key", "Print your access key, to set as LOCKSTEP_KEY on other hosts")
      ->footer("Example:\n  export LOCKSTEP_KEY=$(lockstep key)")
      ->callback([&action] {
        action = [] { return std::puts(ToHex(LoadKey()).c_str()) < 0 ? kExitUnusableInput : 0; };
      });
}

}  // namespace lockstep
