#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "collector/engine/engine.h"
#include "collector/sources/common/progress.h"
#include "collector/sources/traces/runs.h"

namespace lockstep {

// Feeds one run's blocks to an engine, and has it check as the collector did.
class RunPlayer {
 public:
  RunPlayer(const TraceRun& run, const Settings& overrides, Engine& engine, Progress& progress);

  void Play();

 private:
  void Merge(const std::vector<TraceStream*>& streams, Micros check_interval);
  bool Advance(TraceStream& stream);
  void NoteRead(uint64_t bytes);
  void Apply(const pb::Block& block, bool is_collectors);
  void Configure(const pb::Settings& stored);
  void Feed(const std::string& bytes, bool is_collectors);
  void FillFromSender(const pb::Batch& next);
  void Check();

  const TraceRun& run_;
  const Settings& overrides_;
  Engine& engine_;
  Progress& progress_;
  const size_t earlier_processes_;
  const std::map<const TraceStream*, Micros> clock_leads_;
  uint64_t check_allowance_;
  uint64_t last_process_ = 0;
  // Whether each stream that has been started has a block at hand.
  std::map<const TraceStream*, bool> has_block_;
};

}  // namespace lockstep
