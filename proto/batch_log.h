#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>

#include "proto/stream_encoder.h"

namespace lockstep {

// The newest few megabytes of batches, from the start of a chapter. The collector's link and the
// trace file each read it at their own pace.
class BatchLog {
 public:
  void Add(EncodedBatch batch);

  uint64_t begin() const { return batches_.empty() ? 0 : batches_.front().number; }
  uint64_t end() const { return begin() + batches_.size(); }
  const EncodedBatch& at(uint64_t number) const { return batches_[number - begin()]; }

 private:
  std::deque<EncodedBatch> batches_;
  size_t bytes_ = 0;
  size_t chapters_ = 0;
};

}  // namespace lockstep
