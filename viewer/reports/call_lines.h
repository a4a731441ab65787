#pragma once

#include <string>
#include <vector>

#include "collector/views/call_stream.h"
#include "collector/wording/redactor.h"

// Single calls, as `lockstep show` and the timelines write them.
namespace lockstep {

// "all_reduce float32[8] max", "send float32[8] to rank 1"
std::string NameOperands(const SeenCall& call);
// "name='loss' step=3"
std::string NameLabels(const SeenCall& call);
// A table for each attempt, in whose order the calls must be.
std::string CallTable(const std::vector<SeenCall>& calls, Redactor& redactor);
// With its line end.
std::string CallJsonLine(const SeenCall& call, Redactor& redactor);

}  // namespace lockstep
