#include "viewer/live/commands.h"

#include <fstream>

#include "collector/session/display.h"
#include "viewer/console/serving/service.h"
#include "viewer/exit_codes.h"
#include "viewer/live/announcer.h"
#include "viewer/live/say.h"
#include "viewer/operators/hooks.h"
#include "viewer/operators/metrics_server.h"
#include "viewer/reports/text_report.h"

namespace lockstep {
namespace {

Display MakeDisplay(const OperatorOptions& options) {
  const auto make_observers = [options](const LiveCollector& collector,
                                        const std::optional<std::filesystem::path>& trace_dir) {
    Display::Observers observers;
    observers.push_back(std::make_unique<Announcer>(trace_dir));
    observers.push_back(MakeConsoleService());
    if (options.hook_command) observers.push_back(std::make_unique<Hooks>(*options.hook_command));
    if (options.metrics_address) observers.push_back(MakeMetricsServer(*options.metrics_address));
    if (trace_dir) std::ofstream(*trace_dir / "address") << collector.address() << '\n';
    return observers;
  };
  return {[](const std::string& line) { Say("lockstep: " + Printable(line) + "\n"); },
          make_observers};
}

}  // namespace

int RunCommand(const RunArguments& arguments) {
  const RunOutcome outcome = Run(arguments, MakeDisplay(arguments.operators));
  return outcome.aborted ? kExitAborted : outcome.status;
}

int CollectCommand(const CollectArguments& arguments) {
  return Collect(arguments, MakeDisplay(arguments.operators)) ? kExitAborted : 0;
}

}  // namespace lockstep
