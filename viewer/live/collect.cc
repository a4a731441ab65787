#include <fmt/core.h>

#include "viewer/exit_codes.h"
#include "viewer/live/commands.h"
#include "viewer/live/descriptors.h"
#include "viewer/live/live_session.h"
#include "viewer/live/say.h"
#include "viewer/live/signals.h"

namespace lockstep {

int Collect(const CollectOptions& options) {
  AllowAllDescriptors();
  const Signals signals{SIGTERM, SIGINT, SIGHUP};
  LiveSession session({Endpoint::At(options.listen, options.insecure)}, options);
  Say(fmt::format("lockstep: collecting on {}\n", session.collector().address()));

  const auto ends_with_its_jobs = [&] {
    return options.on_fault == OnFault::kAbort && session.has_aborted();
  };
  while (!signals.Take() &&
         !(ends_with_its_jobs() && session.collector().engine().LiveProcesses().empty())) {
    session.Step(signals.descriptor());
  }
  session.Conclude();
  return ends_with_its_jobs() ? kExitAborted : 0;
}

}  // namespace lockstep
