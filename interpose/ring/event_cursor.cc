#include "interpose/ring/event_cursor.h"

namespace lockstep {
namespace {

// A head start on the writers after an overrun.
constexpr uint64_t kWordsKeptAfterOverrun = EventRing::kWords / 8 * 7;

}  // namespace

bool EventCursor::Load() {
  const std::atomic<uint64_t>* const first = &ring_->words_[place_ % EventRing::kWords];
  const uint64_t header = first[0].load(std::memory_order_acquire);
  const uint64_t size = static_cast<uint32_t>(header) >> 8;
  if (header >> 32 != static_cast<uint32_t>(place_) || size == 0 || size > payload_.size()) {
    return false;
  }
  uint64_t checksum = place_;
  for (uint64_t i = 0; i < size; ++i) {
    payload_[i] = first[EventRing::kFramingWords + i].load(std::memory_order_relaxed);
    checksum = EventRing::Fold(checksum, payload_[i]);
  }
  type_ = static_cast<EventType>(header & 0xff);
  size_ = size;
  return checksum == first[1].load(std::memory_order_relaxed);
}

void EventCursor::SkipLoss() {
  const uint64_t head = ring_->head();
  if (head - place_ > EventRing::kWords) place_ = head - kWordsKeptAfterOverrun;
  while (place_ < head && !Load()) ++place_;
}

}  // namespace lockstep
