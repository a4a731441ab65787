#include "proto/batch_log.h"

#include <utility>

namespace lockstep {
namespace {

constexpr size_t kKeptBytes = size_t{4} << 20;

size_t Footprint(const EncodedBatch& batch) { return sizeof batch + batch.bytes.capacity(); }

}  // namespace

void BatchLog::Add(EncodedBatch batch) {
  chapters_ += batch.starts_chapter;
  bytes_ += Footprint(batches_.emplace_back(std::move(batch)));
  for (; bytes_ > kKeptBytes && chapters_ > 1; --chapters_) {
    do {
      bytes_ -= Footprint(batches_.front());
      batches_.pop_front();
    } while (!batches_.front().starts_chapter);
  }
}

}  // namespace lockstep
