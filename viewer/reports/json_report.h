#pragma once

#include <string>

#include "collector/finding.h"

namespace lockstep {

std::string JsonReport(const Report& report);
// One line of findings.jsonl, with its line end.
std::string JsonLine(const Finding& finding);

}  // namespace lockstep
