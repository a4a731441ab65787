// Record.folded_steps is a run of varints, like Record.steps. An even one is `kind << 1`: a call
// that was entered and has finished. A byte with its Duration follows, and it has no times. An odd
// one is made by FoldedWord. A call of a kind whose counts are folded ends in a 4-byte balance.
#pragma once

#include <algorithm>
#include <bit>
#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string_view>

#include "proto/steps.h"

namespace lockstep {

enum class FoldedStep : uint8_t {
  kEnter = 0,  // The operand is a kind, and a time follows.
  // The operand counts back from the newest call, and a time follows. That call has finished, or
  // else an earlier one of its group has.
  kFinish = 1,
  kProgress = 2,
  kCounters = 3,  // As Step::kCounters.
  kSpent = 4,     // The operand is `on_stream`, and the rest of a SpentTime follows.
  kSample = 5,    // The operand is `activity << 1 | beside_calls`. The rest of it follows.
};

constexpr uint64_t FoldedWord(FoldedStep step, uint64_t operand) {
  return operand << 4 | static_cast<uint64_t>(step) << 1 | 1;
}

// A folded stream has editions from this one on. A chapter restates all of its edition in order, so
// ids never have holes.
inline constexpr uint32_t kFirstFoldedEdition = 1U << 31;
constexpr bool IsFolded(uint32_t edition) { return edition >= kFirstFoldedEdition; }

// How the thread that makes the calls has spent the time since the last of these. One stands before
// each call that may begin a step of the job's loop.
struct SpentTime {
  bool on_stream = false;  // Some of the calls went to a stream.
  uint64_t own_us = 0;
  uint64_t wait_us = 0;
  uint64_t longest_gap_us = 0;     // Between two calls.
  uint64_t after_longest_gap = 0;  // A kind, if there was a gap.
};

struct FoldedSample {
  uint32_t activity = 0;  // A pb::Samples::Activity.
  bool beside_calls = false;
  uint64_t time_ms = 0;
  uint64_t interval_ms = 0;
  uint64_t site_after = 0;  // A site plus 1, or 0.
};

// Microseconds as a byte: 5 bits of exponent and 3 of mantissa, so within 7%.
struct Duration {
  static constexpr uint8_t Pack(uint64_t time_us) {
    if (time_us < 8) return time_us;
    const int shift = std::bit_width(time_us) - 4;
    return shift > 30 ? UINT8_MAX : (shift << 3) + (time_us >> shift);
  }
  static constexpr uint64_t Unpack(uint8_t byte) {
    if (byte < 16) return byte;
    return uint64_t{17U + 2 * (byte & 7U)} << ((byte >> 3) - 2);
  }
};

// The members' balances add up to 0 if each expects from every other what that one sends to it.
// Otherwise they do so once in 2^32.
inline uint32_t BalanceOf(uint32_t member, std::span<const uint64_t> send_counts,
                          std::span<const uint64_t> receive_counts) {
  const auto hash = [](uint64_t sender, uint64_t receiver, uint64_t count) {
    uint64_t mixed = (sender << 32 | receiver) * 0x9e37'79b9'7f4a'7c15 + count;
    for (const uint64_t factor : {0xbf58'476d'1ce4'e5b9, 0x94d0'49bb'1331'11eb})
      mixed = (mixed ^ mixed >> 29) * factor;
    return static_cast<uint32_t>(mixed >> 32);
  };
  uint32_t balance = 0;
  for (size_t peer = 0; peer < send_counts.size(); ++peer)
    balance += hash(member, peer, send_counts[peer]) - hash(peer, member, receive_counts[peer]);
  return balance;
}

template <typename... Values>
[[gnu::always_inline]] inline bool TakeVarints(std::string_view& words, Values&... values) {
  return (TakeVarint(words, values) && ...);
}

template <typename Integer>
[[gnu::always_inline]] inline bool TakeFixed(std::string_view& words, Integer& value) {
  if (words.size() < sizeof value) return false;
  std::memcpy(&value, words.data(), sizeof value);
  words.remove_prefix(sizeof value);
  return true;
}

// A call without a Duration is unfinished, and was entered at the time in `steps`.
template <typename Reader>
[[gnu::always_inline]] inline bool TakeCall(uint64_t id, std::optional<uint8_t> duration,
                                            std::string_view& words, const StepContext& steps,
                                            uint64_t sequence, Reader& reader) {
  if (!reader.HasKind(id)) return false;
  uint32_t balance = 0;
  if (reader.HasFoldedCounts(id) && !TakeFixed(words, balance)) return false;
  reader.OnFoldedCall(id, sequence, steps, duration, balance);
  return true;
}

// Passes each step to `reader`, and is false if one is malformed. The reader may itself take a run
// of calls that it expects.
template <typename Reader>
bool ReadFoldedSteps(std::string_view words, StepContext& steps, uint64_t& next_sequence,
                     Reader& reader) {
  for (uint64_t word = 0;
       !(words = reader.TakeExpectedCalls(words, steps, next_sequence)).empty();) {
    if (!TakeVarint(words, word)) return false;
    if (word % 2 == 0) [[likely]] {
      uint8_t duration = 0;
      if (!TakeFixed(words, duration) ||
          !TakeCall(word >> 1, duration, words, steps, next_sequence++, reader))
        return false;
      continue;
    }
    const uint64_t operand = word >> 4;
    switch (static_cast<FoldedStep>(word >> 1 & 7)) {
      case FoldedStep::kEnter:
        if (!TakeTime(words, steps) ||
            !TakeCall(operand, std::nullopt, words, steps, next_sequence++, reader))
          return false;
        break;
      case FoldedStep::kFinish:
        if (!TakeTime(words, steps)) return false;
        reader.OnFinish(next_sequence - 1 - operand, steps.time_us);
        break;
      case FoldedStep::kProgress:
        if (!TakeTime(words, steps)) return false;
        reader.OnProgress(next_sequence - 1 - operand, steps.time_us);
        break;
      case FoldedStep::kCounters:
        if (!TakeCounters(operand, words, steps)) return false;
        break;
      case FoldedStep::kSpent: {
        SpentTime spent{operand != 0};
        if (!TakeVarints(words, spent.own_us, spent.wait_us, spent.longest_gap_us,
                         spent.after_longest_gap))
          return false;
        reader.OnSpent(spent);
        break;
      }
      case FoldedStep::kSample: {
        FoldedSample sample{static_cast<uint32_t>(operand >> 1), operand % 2 == 1};
        if (!TakeVarints(words, sample.time_ms, sample.interval_ms, sample.site_after))
          return false;
        reader.OnSample(sample);
        break;
      }
      default:
        return false;
    }
  }
  return true;
}

}  // namespace lockstep
