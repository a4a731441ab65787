#pragma once

#include <cstdint>
#include <filesystem>

#include "collector/model/settings.h"
#include "collector/sources/health.h"
#include "proto/background_trace.h"

namespace lockstep {

// A live collector's trace. It never waits for the disk, and tells `health` of delay and of loss.
class LiveTrace {
 public:
  LiveTrace(const std::filesystem::path& directory, const Settings& settings,
            uint64_t bytes_per_rank, CollectorHealth& health);

  void Add(pb::Block block, std::string batches, uint32_t ranks);
  // Waits for as long as the disk takes writes.
  void Finish();

 private:
  void ComplainOfLoss();
  void ComplainIfDeleted();

  const uint64_t bytes_per_rank_;
  CollectorHealth& health_;
  BackgroundTrace trace_;
};

}  // namespace lockstep
