#pragma once

#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <initializer_list>
#include <span>
#include <type_traits>

#include "interpose/ring/events.h"

namespace lockstep {

// Many writers and one reader, in shared memory that starts as zeros.
//
// - Writing takes no lock, never waits and is async-signal-safe. It overwrites the oldest events.
// - An event is a header word, a checksum and its payload. The header is stored last and names its
//   own place, so a reader tells it from older laps and can find the next event after a loss.
// - The checksum exposes an event that was overwritten while it was read, or by a writer that
//   slept for a whole lap.
class EventRing {
 public:
  static constexpr uint64_t kWords = uint64_t{1} << 19;
  static constexpr uint64_t kFramingWords = 2;
  static constexpr uint64_t kMaxPayloadWords = 64 + 2 * kMaxExchangeMembers;

  template <typename Event>
  void Write(const Event& event, std::initializer_list<std::span<const uint64_t>> tails = {}) {
    static_assert(std::is_trivially_copyable_v<Event> && sizeof event % sizeof(uint64_t) == 0);
    uint64_t payload_words = sizeof event / sizeof(uint64_t);
    for (const auto& tail : tails) payload_words += tail.size();
    const uint64_t place = head_.fetch_add(kFramingWords + payload_words);

    std::atomic<uint64_t>* const first = &words_[place % kWords];
    std::atomic<uint64_t>* next = first + kFramingWords;
    uint64_t checksum = place;
    const auto append = [&](uint64_t word) {
      (next++)->store(word, std::memory_order_relaxed);
      checksum = Fold(checksum, word);
    };
    for (size_t offset = 0; offset < sizeof event; offset += sizeof(uint64_t)) {
      uint64_t word;
      std::memcpy(&word, reinterpret_cast<const char*>(&event) + offset, sizeof word);
      append(word);
    }
    for (const auto& tail : tails) {
      for (const uint64_t word : tail) append(word);
    }
    first[1].store(checksum, std::memory_order_relaxed);
    first[0].store(place << 32 | payload_words << 8 | static_cast<uint8_t>(Event::kType),
                   std::memory_order_release);
    // The ring is larger than the caches, and the next event's atomic operations wait for its
    // stores.
    for (const size_t ahead : {8, 16, 24})
      __builtin_prefetch(&words_[(place + payload_words + ahead) % kWords], 1);
  }

  // The place of the next event. Places count words and never wrap.
  uint64_t head() const { return head_.load(); }

 private:
  friend class EventCursor;

  static uint64_t Fold(uint64_t checksum, uint64_t word) { return std::rotl(checksum, 7) + word; }

  alignas(64) std::atomic<uint64_t> head_;
  // An event near the end runs on into the spare words instead of wrapping.
  alignas(64) std::atomic<uint64_t> words_[kWords + kFramingWords + kMaxPayloadWords];
};

}  // namespace lockstep
