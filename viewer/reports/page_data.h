#pragma once

#include <string>

#include "collector/views/timeline.h"
#include "viewer/reports/analysis.h"

namespace lockstep {

// The JSON that the page's script draws. It stays under 4.5 MB, whatever the job.
std::string PageData(const Analysis& analysis, TimelineRecorder& recorder, Redactor& redactor);

}  // namespace lockstep
