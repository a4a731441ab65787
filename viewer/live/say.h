#pragma once

#include <cstdio>
#include <string_view>

#include "viewer/reports/text_report.h"

namespace lockstep {

// One write to stderr, which the job shares.
inline void Say(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

inline void SayLine(std::string_view line) { Say("lockstep: " + Printable(line) + "\n"); }

}  // namespace lockstep
