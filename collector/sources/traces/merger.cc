#include "collector/sources/traces/merger.h"

#include <algorithm>

namespace lockstep {
namespace {

constexpr size_t kMostItemsAhead = 2048;
constexpr uint64_t kMostBytesAhead = uint64_t{1} << 20;

}  // namespace

BlockMerger::BlockMerger(const std::vector<TraceStream*>& streams,
                         const std::map<const TraceStream*, Micros>& clock_leads) {
  for (TraceStream* stream : streams) {
    const auto lead = clock_leads.find(stream);
    streams_.emplace_back(stream, lead == clock_leads.end() ? 0 : lead->second);
    QueueHead(streams_.size() - 1);
  }
  // A short trace needs no thread.
  reading_ = std::async(std::launch::deferred, [this] { ReadAhead(); });
}

const BlockMerger::Item* BlockMerger::Next() {
  if (given_ == at_hand_.size() && reading_.valid()) {
    reading_.get();
    at_hand_.swap(ahead_);
    given_ = 0;
    if (!heads_.empty())
      reading_ = std::async(std::launch::async | std::launch::deferred, [this] { ReadAhead(); });
  }
  return given_ < at_hand_.size() ? &at_hand_[given_++] : nullptr;
}

void BlockMerger::QueueHead(size_t index) {
  const auto& [stream, lead] = streams_[index];
  const auto time = static_cast<Micros>(std::min(stream->block().time_us(), kLatestTime));
  heads_.emplace(std::max<Micros>(time - lead, 0), index);
}

void BlockMerger::ReadAhead() {
  ahead_.clear();
  uint64_t bytes = 0;
  while (!heads_.empty() && ahead_.size() < kMostItemsAhead && bytes < kMostBytesAhead) {
    const auto [time_us, index] = heads_.top();
    heads_.pop();
    TraceStream& stream = *streams_[index].first;
    Item& item = ahead_.emplace_back();
    item.block = stream.block();
    item.time_us = time_us;
    item.is_collectors = stream.is_collectors();
    if (stream.Advance()) QueueHead(index);
    item.next_us = heads_.empty() ? UINT64_MAX : heads_.top().first;
    item.bytes_after = stream.advanced_bytes();
    item.has_damage_after = stream.passed_damage();
    bytes += item.block.ByteSizeLong();
  }
}

}  // namespace lockstep
