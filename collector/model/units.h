#pragma once

#include <cstdint>
#include <functional>
#include <string_view>
#include <vector>

namespace lockstep {

// A duration, or a time on one clock: the collector's or one process's. The two are never compared.
using Micros = int64_t;
inline constexpr Micros kMillisecond = 1000;
inline constexpr Micros kSecond = 1000 * kMillisecond;

using Rank = uint32_t;
using Ranks = std::vector<Rank>;

constexpr uint64_t Mix(uint64_t seed, uint64_t value) {
  const uint64_t product = (seed ^ (value + 0x9e37'79b9'7f4a'7c15)) * 0xff51'afd7'ed55'8ccd;
  return product ^ (product >> 31);
}

inline uint64_t Mix(uint64_t seed, std::string_view text) {
  return Mix(seed, std::hash<std::string_view>{}(text));
}

}  // namespace lockstep
