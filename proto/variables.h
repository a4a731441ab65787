// The variables that hold a size, a duration or a choice. A bad value counts as unset.
#pragma once

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

inline constexpr std::chrono::seconds kDefaultAbortGrace{5};

// "64" is in MB. Also "500k", "4G", "1.5 GB" and "2GiB".
std::optional<uint64_t> ParseBytes(std::string_view text);
// "0", "500ms", "15s", "2m" or "1h".
std::optional<std::chrono::milliseconds> ParseDuration(std::string_view text);

uint64_t TraceBytesPerRank();
std::optional<uint64_t> CollectorMemoryBytes();
// A collector that hears of more ranks asks their senders to fold.
uint64_t FoldAboveRanks();
std::chrono::milliseconds AbortGrace();
bool JobAsksForAbort();

struct BadVariable {
  const char* name;
  std::string complaint;
};
// Switches included.
std::vector<BadVariable> BadVariables();

}  // namespace lockstep
