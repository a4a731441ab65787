#include "viewer/live/commands.h"

#include "collector/session/display.h"
#include "viewer/console/serving/service.h"
#include "viewer/exit_codes.h"
#include "viewer/live/announcer.h"
#include "viewer/live/findings_log.h"
#include "viewer/live/say.h"
#include "viewer/operators/hooks.h"
#include "viewer/operators/metrics_server.h"

namespace lockstep {
namespace {

Display MakeDisplay(const OperatorOptions& options) {
  const auto make_observers = [options](const LiveCollector& collector,
                                        const std::optional<std::filesystem::path>& trace_dir) {
    Display::Observers observers;
    std::shared_ptr<const std::atomic<uint32_t>> earlier_ids;
    if (trace_dir) {
      auto log = std::make_unique<FindingsLog>(*trace_dir, collector.address());
      earlier_ids = log->earlier_ids();
      observers.push_back(std::move(log));
    }
    observers.push_back(std::make_unique<Announcer>());
    observers.push_back(MakeConsoleService());
    if (options.hook_command)
      observers.push_back(
          std::make_unique<Hooks>(*options.hook_command, HookLimits{}, earlier_ids));
    if (options.metrics_address) observers.push_back(MakeMetricsServer(*options.metrics_address));
    return observers;
  };
  return {SayLine, make_observers};
}

// A job that went unchecked has not passed.
int Gate(const RunOutcome& outcome, Severity fail_on) {
  if (outcome.was_checked && (!outcome.worst || *outcome.worst > fail_on)) return 0;
  SayLine("--fail-on " + std::string(NameOf(fail_on)) +
          ": exiting with 1, though the job exited with 0" +
          (outcome.was_checked ? "" : ", because its calls went unchecked"));
  return kExitFault;
}

}  // namespace

int RunCommand(const RunArguments& arguments) {
  const RunOutcome outcome = Run(arguments, MakeDisplay(arguments.operators));
  if (outcome.aborted) return kExitAborted;
  return outcome.status == 0 && arguments.fail_on ? Gate(outcome, *arguments.fail_on)
                                                  : outcome.status;
}

int CollectCommand(const CollectArguments& arguments) {
  return Collect(arguments, MakeDisplay(arguments.operators)) ? kExitAborted : 0;
}

}  // namespace lockstep
