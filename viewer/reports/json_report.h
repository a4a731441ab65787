#pragma once

#include <string>
#include <string_view>

#include "collector/wording/finding.h"

namespace lockstep {

struct Overview;

std::string JsonReport(const Report& report);
std::string JsonReport(const Report& report, const Overview& overview);
// One line of findings.jsonl, with its line end.
std::string JsonLine(const Finding& finding);
// With its quotes.
std::string JsonString(std::string_view text);

}  // namespace lockstep
