#pragma once

#include <atomic>
#include <cstdint>
#include <span>

#include "interpose/ring/events.h"
#include "interpose/runtime/group.h"
#include "interpose/runtime/origin.h"

namespace lockstep {

struct Shape {
  uint8_t dimensions = kNoShape;
  uint64_t sizes[kMaxDimensions] = {};
};

// Call numbers count from 1. Returns the first of `count`.
inline uint64_t ReserveCalls(Session& session, uint64_t count = 1) {
  return session.shared().calls.fetch_add(count, std::memory_order_relaxed) + 1;
}

// One call, from its description to its outcome.
class Call {
 public:
  CallFacts& facts() { return event_.facts; }
  const CallFacts& facts() const { return event_.facts; }
  uint64_t number() const { return event_.call; }

  uint64_t position() const { return event_.position; }
  std::span<const uint64_t> label_values() const { return {label_values_, facts().label_count}; }

  void SetOrigin(const Origin& origin);
  void SetShape(const Shape& shape) { shape_ = shape; }

  // Takes the channel's next position. `details` has an all_to_all's send counts and then its
  // receive counts, or what describes a graph.
  void Enter(Group& group, uint64_t number, const void* work = nullptr,
             std::span<const uint64_t> details = {});
  // A rejected call gives its position back, so several must be rejected newest first.
  void Settle(Session& session, Outcome outcome);

 private:
  Entered event_;
  uint64_t label_values_[kMaxLabels] = {};
  Shape shape_;
  std::atomic<uint64_t>* counter_ = nullptr;
};

}  // namespace lockstep
