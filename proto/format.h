#pragma once

#include <cstddef>
#include <cstdint>
#include <stdexcept>
#include <string>

namespace lockstep {

// Raise this only when an older reader would misread a stream or a file. Added fields need not.
inline constexpr uint32_t kFormatVersion = 2;
// Format 2 adds folded streams. All else says 1, so that older readers still take it.
inline constexpr uint32_t kUnfoldedFormat = 1;

inline constexpr size_t kMaxBatchBytes = size_t{8} << 20;
inline constexpr size_t kMaxBlockBytes = size_t{32} << 20;
inline constexpr size_t kDefaultTraceBytesPerRank = 64'000'000;
// However seldom a sender has been asked to report.
inline constexpr uint64_t kReportStandstillAfterMs = 250;
// A sender that folds and the collector must time a process alike. They follow one thread until
// others have made so many calls in a row, and keep so many of its samples between two calls.
inline constexpr uint32_t kCallsToChangeThread = 64;
inline constexpr size_t kMaxUnplacedSamples = 16;

// Input that cannot be used. The message names the cause and, where there is one, the fix.
class InputError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// `subject` is as "the records are".
inline void RefuseIfNewer(uint32_t format, const std::string& subject) {
  if (format <= kFormatVersion) return;
  throw InputError(subject + " in format " + std::to_string(format) +
                   ", and this lockstep reads up to format " + std::to_string(kFormatVersion) +
                   "; use a newer lockstep");
}

constexpr uint64_t ZigZag(uint64_t change) { return (change << 1) ^ (0 - (change >> 63)); }
constexpr uint64_t UnZigZag(uint64_t word) { return (word >> 1) ^ (0 - (word & 1)); }

}  // namespace lockstep
