#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>

#include "interpose/ring/event_ring.h"

namespace lockstep {

// A reader's place in an EventRing. Copy it to look ahead.
class EventCursor {
 public:
  explicit EventCursor(const EventRing& ring) : ring_(&ring) {}

  uint64_t place() const { return place_; }
  bool overrun() const { return ring_->head() - place_ > EventRing::kWords; }

  // Copies the event at this place. False if it is unfinished or overwritten.
  bool Load();
  // Steps over the loaded event.
  void Advance() { place_ += EventRing::kFramingWords + size_; }
  // Moves on to the next whole event that writers are not about to overwrite, or to the head.
  void SkipLoss();

  EventType type() const { return type_; }

  template <typename Event>
  std::optional<Event> As() const {
    if (type_ != Event::kType || size_ * sizeof(uint64_t) < sizeof(Event)) return std::nullopt;
    Event event{};
    std::memcpy(static_cast<void*>(&event), payload_.data(), sizeof event);
    return event;
  }

  template <typename Event>
  std::span<const uint64_t> TailAfter() const {
    return std::span(payload_).first(size_).subspan(sizeof(Event) / sizeof(uint64_t));
  }

 private:
  const EventRing* ring_;
  uint64_t place_ = 0;
  EventType type_{};
  uint64_t size_ = 0;
  std::array<uint64_t, EventRing::kMaxPayloadWords> payload_{};
};

}  // namespace lockstep
