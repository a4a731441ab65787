#pragma once

#include <string>

#include "collector/wording/finding.h"

namespace lockstep {

// One case for the run, and one for each finding. Those of severity `fails_on` or worse fail.
std::string JunitReport(const Report& report, Severity fails_on);

}  // namespace lockstep
