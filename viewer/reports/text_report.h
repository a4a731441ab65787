#pragma once

#include <string>
#include <string_view>

#include "collector/wording/finding.h"

namespace lockstep {

struct Overview;

// Writes control characters and direction marks as escapes, so that a job's text cannot steer a
// terminal or reorder a line.
std::string Printable(std::string_view text);
// Printable, indented and wrapped.
std::string Paragraph(std::string_view sentences);

// "lockstep: error: rank 1 skipped ...", without a line end. `remark` follows the severity.
std::string Headline(const Finding& finding, std::string_view remark = "");
// "The ranks diverge at train.py:33  if regions > 0:" and the values there, unescaped. May be none.
std::vector<std::string> DecisionLines(const Finding& finding);
// All that follows the headline.
std::string Body(const Finding& finding);
// "81 calls by 3 ranks". Without an error, it adds how many ranks could be hiding one.
std::string Totals(const Report& report);
// The closing lines: what could not be seen, the totals, and the first error or warning again.
std::string Outcome(const Report& report);
// The likely reason for the verdict `unknown`.
std::string WhyNothingWasSeen(const Report& report);
// "rank 9 is on node1, in job a". Hosts and jobs are named only where there are several.
std::string Placement(const Finding& finding, const Report& report, const Overview& overview);
std::string TextReport(const Report& report);
// Without an error, it includes the overview.
std::string TextReport(const Report& report, const Overview& overview);

}  // namespace lockstep
