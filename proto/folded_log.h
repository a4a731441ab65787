#pragma once

#include <cstdint>
#include <optional>

#include "proto/batch_log.h"
#include "proto/stream_folder.h"

namespace lockstep {

// What a sender sends once its collector has asked it to fold: the batches that it had by then, and
// every later one folded. Its trace file still gets them in full.
class FoldedLog {
 public:
  explicit FoldedLog(const BatchLog& original);

  const BatchLog& CatchUp(const BatchLog& original);
  const BatchLog& log() const { return log_; }
  void SendCounts(uint64_t position) { folder_.SendCounts(position); }
  // Where to go on for a collector that expects this batch. One that has only now started could
  // never catch up with a long past of so many ranks, and gets a new chapter.
  uint64_t ResumeAt(uint64_t expected);

 private:
  StreamFolder folder_;
  BatchLog log_;
  std::optional<uint64_t> resumed_at_;
};

}  // namespace lockstep
