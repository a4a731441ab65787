#pragma once

#include <string>

#include "collector/wording/finding.h"

namespace lockstep {

// The costliest few, each with its lines and advice.
std::string SlowdownsText(const Report& report, bool names_jobs);

}  // namespace lockstep
