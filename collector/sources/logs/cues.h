// The phrases for which a line is worth reading. Most of a log has none.
#pragma once

#include <cstdint>
#include <string_view>

namespace lockstep::logs {

// Each reader's.
enum Cue : uint32_t {
  kNcclCue = 1 << 0,
  kWatchdogCue = 1 << 1,
  kFailureCue = 1 << 2,
  kTracebackCue = 1 << 3,
  kLauncherCue = 1 << 4,
  kRasCue = 1 << 5,
  kStackDumpCue = 1 << 6,
};

uint32_t FindCues(std::string_view line);

}  // namespace lockstep::logs
