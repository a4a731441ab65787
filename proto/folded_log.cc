#include "proto/folded_log.h"

namespace lockstep {
namespace {

constexpr uint64_t kMostBatchesForNewCollector = 16;
// A collector that reads the chapters of all ranks may be so far behind, and ask again.
constexpr uint64_t kBatchesToReadChapters = 128;

}  // namespace

FoldedLog::FoldedLog(const BatchLog& original) : log_(original) {
  for (uint64_t number = log_.begin(); number < log_.end(); ++number)
    folder_.Fold(log_.at(number).bytes);
  folder_.StartEdition();
}

const BatchLog& FoldedLog::CatchUp(const BatchLog& original) {
  while (log_.end() < original.end()) {
    // One poll made more than the log holds. The reader of that chapter sees the gap.
    if (log_.end() < original.begin()) *this = FoldedLog(original);
    if (log_.end() == original.end()) break;
    log_.Add(folder_.Fold(original.at(log_.end()).bytes));
  }
  return log_;
}

uint64_t FoldedLog::ResumeAt(uint64_t expected) {
  if (expected > 0 || log_.end() <= kMostBatchesForNewCollector) return expected;
  if (!resumed_at_ || log_.end() - *resumed_at_ > kBatchesToReadChapters) {
    folder_.StartChapter();
    resumed_at_ = log_.end();
  }
  return *resumed_at_;
}

}  // namespace lockstep
