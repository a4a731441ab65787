#pragma once

#include <string>

#include "collector/views/timeline.h"
#include "viewer/reports/analysis.h"

namespace lockstep {

// One page that needs no other file. `recorder` must have seen the analysis's calls.
std::string HtmlReport(const Analysis& analysis, TimelineRecorder& recorder, Redactor& redactor);

}  // namespace lockstep
