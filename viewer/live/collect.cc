#include <fmt/core.h>
#include <sys/resource.h>

#include "viewer/exit_codes.h"
#include "viewer/live/commands.h"
#include "viewer/live/live_session.h"
#include "viewer/live/signals.h"

namespace lockstep {
namespace {

constexpr Micros kWaitForRanksToEnd = 3 * kSecond;

// Each sender takes a descriptor, and the usual soft limit is 1024.
void AllowAllDescriptors() {
  rlimit limit{};
  getrlimit(RLIMIT_NOFILE, &limit);
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

}  // namespace

int Collect(const CollectOptions& options) {
  AllowAllDescriptors();
  const Signals signals{SIGTERM, SIGINT, SIGHUP};
  SessionOptions watch = options;
  if (watch.trace_dir) watch.trace_dir = PrepareTraceDir(*watch.trace_dir);
  LiveSession session(options.listen, watch);
  LiveCollector& collector = session.collector();
  Say(fmt::format("lockstep: collecting on {}\n", collector.address()));

  bool aborted = false;
  while (!aborted && !signals.Take()) aborted = session.Step(signals.descriptor());
  if (aborted) {
    collector.EndProcesses();
    const Micros until = collector.now() + kWaitForRanksToEnd;
    while (collector.now() < until && !collector.engine().LiveProcesses().empty() &&
           !signals.Take()) {
      session.Step(signals.descriptor());
    }
  }
  session.Conclude();
  return aborted ? kExitAborted : 0;
}

}  // namespace lockstep
