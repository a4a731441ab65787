#pragma once

#include <cstddef>

// What one dump may hold. docs/flight-recorder.md states these.
namespace lockstep::dumps {

inline constexpr size_t kMaxFileBytes = size_t{256} << 20;
inline constexpr size_t kMaxValues = size_t{1} << 25;
inline constexpr size_t kMaxDepth = 32;
// A pickle can refer to one value any number of times, so its size does not bound the work.
inline constexpr size_t kMaxReadsPerByte = 16;
inline constexpr size_t kMaxRanks = size_t{1} << 17;
// Members of all groups together: so many for a job, and so many more for each of its dumps.
inline constexpr size_t kMaxMembersOfJob = size_t{1} << 19;
inline constexpr size_t kMaxMembersPerDump = 256;

// Past these, the rest is left out.
inline constexpr size_t kMaxTextBytes = 1024;
inline constexpr size_t kMaxFrames = 512;
inline constexpr size_t kMaxDimensions = 64;

}  // namespace lockstep::dumps
