#include "collector/session/collect.h"

#include "collector/session/descriptors.h"
#include "collector/session/live_session.h"
#include "collector/session/signals.h"
#include "proto/variables.h"

namespace lockstep {

bool Collect(const CollectOptions& options, const Display& display) {
  for (const BadVariable& variable : BadVariables()) display.say(variable.complaint);
  AllowAllDescriptors();
  const Signals signals{SIGTERM, SIGINT, SIGHUP};
  LiveSession session({Endpoint::At(options.listen, options.insecure)}, options, display);
  display.say("collecting on " + session.collector().address());

  const auto ends_with_its_jobs = [&] {
    return options.on_fault == OnFault::kAbort && session.has_aborted();
  };
  while (!signals.Take() &&
         !(ends_with_its_jobs() && session.collector().engine().LiveProcesses().empty())) {
    session.Step(signals.descriptor());
  }
  session.Conclude();
  return ends_with_its_jobs();
}

}  // namespace lockstep
