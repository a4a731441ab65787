#pragma once

#include <cstddef>
#include <cstdint>

// What a log may hold. docs/logs.md states these.
namespace lockstep::logs {

// Past these, a file is refused.
inline constexpr size_t kMaxLineBytes = size_t{8} << 20;
// Deflate reaches 1,030 on one repeated byte, and about 340 on one repeated line.
inline constexpr uint64_t kMaxExpansion = 500;
inline constexpr uint64_t kBytesOfAnyExpansion = uint64_t{16} << 20;
inline constexpr uint64_t kMaxArchiveMembers = 200'000;
inline constexpr int kMaxNesting = 3;  // A compressed log in a compressed tar file.

// Past these, the rest is left out, or the oldest is.
inline constexpr uint32_t kMaxRanks = 1 << 17;
inline constexpr size_t kMaxRunsPerFile = 8;
inline constexpr size_t kMaxJobs = 32;
inline constexpr size_t kMaxEntries = size_t{2} * kMaxRanks;  // In any table of a run.
inline constexpr size_t kMaxUnattributed = 64;
inline constexpr size_t kMaxCallsKept = 4096;  // For each member of a communicator,
inline constexpr size_t kCallsKeptInAll = 500'000;
inline constexpr size_t kMaxFrames = 128;
inline constexpr size_t kMaxTextBytes = 320;
inline constexpr size_t kMaxReadOfLine = 16384;

}  // namespace lockstep::logs
