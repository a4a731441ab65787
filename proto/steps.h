#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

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

}  // namespace lockstep
