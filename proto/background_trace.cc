#include "proto/background_trace.h"

#include <atomic>
#include <utility>

namespace lockstep {
namespace {

// With the cost of queueing it, so that a disk which hangs for days cannot fill the memory.
size_t QueuedBytes(const pb::Block& block) { return block.ByteSizeLong() + 512; }

}  // namespace

struct BackgroundTrace::Shared {
  explicit Shared(TraceWriter writer) : writer(std::move(writer)) {}

  TraceWriter writer;
  std::atomic<bool> was_deleted = false;
};

BackgroundTrace::BackgroundTrace(TraceWriter writer, size_t max_queued_bytes)
    : shared_(std::make_shared<Shared>(std::move(writer))), queue_(max_queued_bytes) {}

bool BackgroundTrace::HasRoomFor(const pb::Block& block, std::string_view batches) const {
  return queue_.HasRoomFor(QueuedBytes(block) + batches.size());
}

void BackgroundTrace::Add(pb::Block block, bool may_start_part, uint64_t byte_limit,
                          std::string batches) {
  const size_t bytes = QueuedBytes(block) + batches.size();
  queue_.Add(bytes, [shared = shared_, block = std::move(block), may_start_part, byte_limit,
                     batches = std::move(batches)] {
    shared->writer.set_byte_limit(byte_limit);
    shared->writer.Write(block, may_start_part, batches);
    shared->was_deleted = shared->writer.has_lost_part();
  });
}

bool BackgroundTrace::WasDeleted() const { return shared_->was_deleted; }

}  // namespace lockstep
