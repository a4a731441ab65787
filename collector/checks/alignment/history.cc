#include "collector/checks/alignment/history.h"

#include <algorithm>
#include <vector>

namespace lockstep {

// The Z algorithm, run from the end: common[d] is the length of the suffix that recurs d back.
std::optional<Period> FindPeriod(std::span<const uint64_t> tokens) {
  const size_t size = tokens.size();
  const auto back = [&](size_t distance) { return tokens[size - 1 - distance]; };
  std::vector<size_t> common(size);
  size_t best = 0;
  for (size_t distance = 1, left = 0, right = 0; distance < size; ++distance) {
    size_t length = distance < right ? std::min(right - distance, common[distance - left]) : 0;
    while (distance + length < size && back(length) == back(distance + length)) ++length;
    common[distance] = length;
    if (distance + length > right) {
      left = distance;
      right = distance + length;
    }
    if (length > common[best]) best = distance;
  }
  return best == 0 ? std::nullopt : std::optional(Period{best, common[best]});
}

std::optional<Deviation> FindRecentDeviation(std::span<const uint64_t> tokens) {
  constexpr size_t kRecent = 64;
  std::optional<Deviation> deviation;
  size_t longest_broken = 0;
  for (size_t index = tokens.size() - std::min(tokens.size(), kRecent); index < tokens.size();
       ++index) {
    const std::optional<Period> period = FindPeriod(tokens.first(index));
    if (!period || tokens[index] == tokens[index - period->distance]) continue;
    if (period->matched >=
        std::max({period->distance, tokens.size() - index, longest_broken + 1})) {
      longest_broken = period->matched;
      deviation = {index, index - period->distance};
    }
  }
  return deviation;
}

}  // namespace lockstep
