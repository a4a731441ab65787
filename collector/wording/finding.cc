#include "collector/wording/finding.h"

#include <array>

namespace lockstep {

std::string_view NameOf(Kind kind) {
  constexpr std::array kNames{"skipped",     "extra",       "reordered", "mismatch",  "deadlock",
                              "stalled",     "exited",      "init",      "transport", "straggler",
                              "interrupted", "unreachable", "unawaited", "running",   "stacks"};
  return kNames.at(static_cast<size_t>(kind));
}

std::string_view NameOf(Severity severity) {
  constexpr std::array kNames{"error", "warning", "note"};
  return kNames.at(static_cast<size_t>(severity));
}

std::string_view NameOf(Grounds grounds) {
  constexpr std::array kNames{"inferred", "threshold", "proved"};
  return kNames.at(static_cast<size_t>(grounds));
}

std::string_view NameOf(FaultOrigin origin) {
  constexpr std::array kNames{"unknown", "program", "machine"};
  return kNames.at(static_cast<size_t>(origin));
}

std::string_view NameOf(Verdict verdict) {
  constexpr std::array kNames{"fault", "suspect", "ok", "unknown"};
  return kNames.at(static_cast<size_t>(verdict));
}

}  // namespace lockstep
