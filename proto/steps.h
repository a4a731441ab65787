#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "proto/format.h"

// Record.steps is a run of varints. A step starts with one that is `operand << 2 | Step`.
// A time is the zigzag-coded change since the batch's previous step, or since 0.
namespace lockstep {

enum class Step : uint8_t {
  // The operand is a call kind's id, and a time follows. The call takes the next sequence number
  // and the next position of its channel. One whose arguments were rejected is left out.
  kEnter = 0,
  // The call after the one that finished last has finished. The operand is the time.
  kFinishNext = 1,
  // The operand has a bit for each counter that changes, and the zigzag-coded changes follow. A
  // call's outermost integer label is counter 0, and so on inwards.
  kCounters = 2,
  // With an even operand, the call `operand / 2` before the newest has finished, and a time
  // follows. With an odd one, the next call is at position `operand / 2`: said before each batch's
  // first call on a channel.
  kOther = 3,
};

inline constexpr int kStepBits = 2;
inline constexpr size_t kMaxStepCounters = 32;

constexpr uint64_t StepWord(Step step, uint64_t operand) {
  return operand << kStepBits | static_cast<uint64_t>(step);
}

// What steps are relative to. It starts afresh in each batch, so that none needs the one before.
struct StepContext {
  uint64_t next_to_finish = 0;  // At first the batch's first call.
  uint64_t time_us = 0;
  std::array<int64_t, kMaxStepCounters> counters{};  // Counter 0 is last, as labels are ordered.

  int64_t& counter(size_t index) { return counters[kMaxStepCounters - 1 - index]; }
};

inline void AppendVarint(std::string& words, uint64_t value) {
  for (; value >= 0x80; value >>= 7) words += static_cast<char>(value | 0x80);
  words += static_cast<char>(value);
}

// CodedInputStream makes a call for each varint of several bytes, which most times are.
[[gnu::always_inline]] inline bool TakeVarint(std::string_view& words, uint64_t& value) {
  if (!words.empty() && static_cast<uint8_t>(words.front()) < 0x80) [[likely]] {
    value = static_cast<uint8_t>(words.front());
    words.remove_prefix(1);
    return true;
  }
  value = 0;
  for (int shift = 0; shift < 64 && !words.empty(); shift += 7) {
    const auto byte = static_cast<uint8_t>(words.front());
    words.remove_prefix(1);
    value |= uint64_t{byte & 0x7fU} << shift;
    if (byte < 0x80) return true;
  }
  return false;
}

[[gnu::always_inline]] inline bool TakeTime(std::string_view& words, StepContext& steps) {
  uint64_t change = 0;
  if (!TakeVarint(words, change)) return false;
  steps.time_us += UnZigZag(change);
  return true;
}

[[gnu::always_inline]] inline bool TakeCounters(uint64_t changed, std::string_view& words,
                                                StepContext& steps) {
  if (changed >> kMaxStepCounters != 0) return false;
  for (; changed != 0; changed &= changed - 1) {
    uint64_t change = 0;
    if (!TakeVarint(words, change)) return false;
    int64_t& counter = steps.counter(std::countr_zero(changed));
    counter = static_cast<int64_t>(static_cast<uint64_t>(counter) + UnZigZag(change));
  }
  return true;
}

}  // namespace lockstep
