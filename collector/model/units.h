#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <iterator>
#include <string_view>
#include <vector>

namespace lockstep {

// A duration, or a time on one clock: the collector's or one process's. The two are never compared.
using Micros = int64_t;
inline constexpr Micros kMillisecond = 1000;
inline constexpr Micros kSecond = 1000 * kMillisecond;

using Rank = uint32_t;
using Ranks = std::vector<Rank>;

// Where several worlds of one job each count from 0, a rank also says which world it is of.
inline constexpr int kLocalRankBits = 24;
inline constexpr uint32_t kMaxWorlds = 1 << (32 - kLocalRankBits);
constexpr Rank LocalRank(Rank rank) { return rank % (1 << kLocalRankBits); }
constexpr uint32_t WorldOf(Rank rank) { return rank >> kLocalRankBits; }
constexpr Rank InWorld(Rank rank, uint32_t world) {
  return LocalRank(rank) | world << kLocalRankBits;
}

inline Ranks Sorted(Ranks ranks) {
  std::sort(ranks.begin(), ranks.end());
  ranks.erase(std::unique(ranks.begin(), ranks.end()), ranks.end());
  return ranks;
}

// Both are sorted, and so is the result.
inline Ranks United(const Ranks& a, const Ranks& b) {
  Ranks both;
  std::set_union(a.begin(), a.end(), b.begin(), b.end(), std::back_inserter(both));
  return both;
}

inline Ranks Without(const Ranks& all, const Ranks& some) {
  Ranks rest;
  std::set_difference(all.begin(), all.end(), some.begin(), some.end(), std::back_inserter(rest));
  return rest;
}

constexpr uint64_t Mix(uint64_t seed, uint64_t value) {
  const uint64_t product = (seed ^ (value + 0x9e37'79b9'7f4a'7c15)) * 0xff51'afd7'ed55'8ccd;
  return product ^ (product >> 31);
}

inline uint64_t Mix(uint64_t seed, std::string_view text) {
  return Mix(seed, std::hash<std::string_view>{}(text));
}

}  // namespace lockstep
