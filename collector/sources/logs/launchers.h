// What torchrun, torch.multiprocessing, DeepSpeed, Lightning, Slurm and Open MPI say of a job's
// end.
#pragma once

#include "collector/sources/logs/run.h"
#include "collector/sources/logs/tracebacks.h"

namespace lockstep::logs {

class LauncherReader {
 public:
  // Some lines of torchrun's summary have no cue.
  bool IsReading(uint64_t line) const { return line <= needed_until_; }
  void Read(Run& run, const Line& line, TracebackReader& tracebacks);
  // Whether the launcher that printed this line has already told of a failure.
  bool HasEndedBefore(const Line& line) const;

 private:
  // An entry of torchrun's summary, so far.
  struct Entry {
    std::string host;
    std::optional<Rank> rank;
    Rank local = 0;
  };

  Launcher& LauncherOf(Run& run, const Line& line, bool ends);
  void ReadSummary(Run& run, const Line& line, TracebackReader& tracebacks);

  std::map<std::string, Launcher*> ending_;  // They have begun to end their workers.
  std::set<std::string> ended_;
  Launcher* spawner_ = nullptr;           // It names the failed worker without a logger.
  std::map<std::string, Entry> entries_;  // By label.
  uint64_t needed_until_ = 0;
};

}  // namespace lockstep::logs
