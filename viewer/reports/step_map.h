#pragma once

#include "collector/model/attempt.h"
#include "collector/wording/redactor.h"
#include "viewer/reports/json_values.h"

// The page's data on slowdowns.
namespace lockstep {

Json PageSlowdowns(const Report& report);
// The times of steps and who was late in them: in the world of the attempt's costliest slowdown,
// or else in its first. Null if there are too few steps to draw.
Json StepMapJson(const Attempt& attempt, const Report& report, const Redactor& redactor);

}  // namespace lockstep
