#pragma once

#include "viewer/cli/common.h"
#include "viewer/console/watch.h"

namespace lockstep {

inline void AddWatch(CLI::App& app, Action& action) {
  CLI::App* watch = app.add_subcommand("watch", "Show a live job, or a trace, on one screen");
  auto& options = Bind<WatchOptions>(*watch, action, Watch);
  watch
      ->add_option("ADDR_OR_DIR", options.target,
                   "A collector's address, or a trace folder (default: the newest in "
                   "./lockstep-traces)")
      ->type_name("");
  AddInsecure(*watch, options.insecure);
  watch->footer(
      "Examples:\n  lockstep watch\n  lockstep watch tcp://node0:7400\n\n"
      "If its output is not a terminal, it prints the screen once as plain text.");
}

}  // namespace lockstep
