#include "viewer/live/attach.h"

#include <fmt/format.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cstring>
#include <fstream>

#include "collector/wording/phrases.h"
#include "interpose/attach/snapshot.h"
#include "proto/format.h"
#include "proto/snapshot_file.h"
#include "viewer/exit_codes.h"
#include "viewer/live/say.h"

namespace lockstep {
namespace {

bool WriteSnapshot(const pb::Snapshot& snapshot, const std::filesystem::path& path) {
  return !!(std::ofstream(path, std::ios::binary) << EncodeSnapshot(snapshot) << std::flush);
}

// Each task of an srun may save at once, so each has a name of its own.
void SaveSnapshot(const pb::Snapshot& snapshot, const std::filesystem::path& folder) {
  std::string host = snapshot.host();
  std::ranges::replace(host, '/', '_');
  const std::filesystem::path path =
      folder / fmt::format("{}-{}-{}.snapshot", host, snapshot.taken_at_us() / kSecond, getpid());
  std::error_code error;
  std::filesystem::create_directories(folder, error);
  if (error || !WriteSnapshot(snapshot, path)) {
    throw InputError(fmt::format("cannot write {}: {}; give --save a folder that you may write to",
                                 path.string(), error ? error.message() : std::strerror(errno)));
  }
  SayLine(fmt::format("saved {} on {} to {}; read it with `lockstep analyze {}`",
                      Count(snapshot.processes_size(), "rank"), snapshot.host(), path.string(),
                      folder.string()));
}

// The report is made from a file in memory, so that it is just what a saved snapshot gives.
int ExplainSnapshot(const pb::Snapshot& snapshot, AnalyzeOptions options) {
  options.paths = {fmt::format("/proc/self/fd/{}", memfd_create("snapshot", MFD_CLOEXEC))};
  if (!WriteSnapshot(snapshot, options.paths.front()))
    throw InputError(fmt::format("cannot keep the snapshot: {}", std::strerror(errno)));
  return Analyze(options);
}

}  // namespace

int Attach(const AttachOptions& options) {
  pb::Snapshot snapshot;
  try {
    snapshot = attach::TakeSnapshot(options.pids, options.watch_for);
  } catch (const attach::SeveralJobs& jobs) {
    SayLine(fmt::format("there are {} jobs here; choose one:", jobs.lines.size()));
    for (const std::string& line : jobs.lines) Say("  " + Printable(line) + "\n");
    return kExitUnusableInput;
  }
  // That a host of a job has no rank left is worth keeping too.
  if (options.save && (options.pids.empty() || !snapshot.processes().empty())) {
    SaveSnapshot(snapshot, *options.save);
    return 0;
  }
  if (snapshot.processes().empty()) {
    throw InputError(
        options.pids.empty()
            ? "no distributed job of yours runs here; run this on one of the job's hosts, or give "
              "the pid of each rank"
            : "no rank runs as or under that process; give the pid of the job's launcher, or of "
              "each rank");
  }
  return ExplainSnapshot(snapshot, options.report);
}

}  // namespace lockstep
