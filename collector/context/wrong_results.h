#pragma once

#include "collector/diagnosis/diagnosis.h"

namespace lockstep {

// For calls that were paired wrongly and returned all the same, sets the step in which that began.
void DateWrongResults(const Attempt& attempt, Diagnoses& diagnoses);

}  // namespace lockstep
