#pragma once

#include <string>
#include <string_view>

#include "collector/finding.h"

namespace lockstep {

// Writes control characters as escapes, so that a job's text cannot steer a terminal.
std::string Printable(std::string_view text);

// "lockstep: error: rank 1 skipped ...", without a line end. `remark` follows the severity.
std::string Headline(const Finding& finding, std::string_view remark = "");
// All that follows the headline.
std::string Body(const Finding& finding);
// The closing lines: what could not be seen, and the totals.
std::string Outcome(const Report& report);
std::string TextReport(const Report& report);

}  // namespace lockstep
