#pragma once

#include <chrono>
#include <memory>
#include <string>

#include "proto/trace_writer.h"
#include "proto/write_queue.h"

namespace lockstep {

// A TraceWriter that never waits for the disk. Blocks stay in memory until they are written.
class BackgroundTrace {
 public:
  BackgroundTrace(TraceWriter writer, size_t max_queued_bytes);

  bool HasRoomFor(const pb::Block& block, std::string_view batches = {}) const;
  void Add(pb::Block block, bool may_start_part, uint64_t byte_limit, std::string batches = {});
  // As in WriteQueue.
  bool Flush(std::chrono::milliseconds patience) { return queue_.Flush(patience); }
  std::string Trouble() const { return queue_.Trouble(); }
  bool WasDeleted() const;

 private:
  struct Shared;
  const std::shared_ptr<Shared> shared_;
  WriteQueue queue_;
};

}  // namespace lockstep
