#include "viewer/cli/attach.h"
#include "viewer/cli/diff.h"
#include "viewer/cli/doctor.h"
#include "viewer/cli/live.h"
#include "viewer/cli/reports.h"
#include "viewer/cli/usage.h"
#include "viewer/cli/watch.h"
#include "viewer/exit_codes.h"
#include "viewer/live/say.h"
#include "viewer/reports/text_report.h"

namespace lockstep {
namespace {

// CLI11 does not wrap an option's description.
struct WrappingFormatter : CLI::Formatter {
  std::string make_option_desc(const CLI::Option* option) const override {
    constexpr size_t kWidth = 72;
    std::string text = option->get_description();
    for (size_t start = 0; text.size() - start > kWidth; ++start) {
      start = text.rfind(' ', start + kWidth);
      text.at(start) = '\n';
    }
    return text;
  }
};

int Main(int argc, char** argv) {
  CLI::App app(
      "Names the rank and the line of code when a distributed job hangs or sums the wrong "
      "tensors.\n\n  lockstep attach                   # My job is hung now.\n  lockstep analyze "
      "slurm-4711.out   # It died last night.\n  lockstep run -- torchrun --nproc-per-node 8 "
      "train.py   # Check my next run.\n",
      "lockstep");
  app.set_version_flag("--version", "lockstep " LOCKSTEP_VERSION);
  app.formatter(std::make_shared<WrappingFormatter>());
  app.get_formatter()->column_width(28);
  app.require_subcommand(0, 1);
  Action action;
  AddRun(app, action);
  AddAttach(app, action);
  AddWatch(app, action);
  AddReportCommands(app, action);
  AddDiff(app, action);
  AddCollect(app, action);
  AddDoctor(app, action);
  AddKey(app, action);
  AddUsageCommands(app, action);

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
  if (action) return action();
  Say(app.help());
  return kExitUnusableInput;
}

}  // namespace
}  // namespace lockstep

int main(int argc, char** argv) {
  try {
    return lockstep::Main(argc, argv);
  } catch (const std::exception& error) {
    lockstep::SayLine(error.what());
    return lockstep::kExitUnusableInput;
  }
}
