#pragma once

#include "collector/diagnosis/diagnosis.h"

namespace lockstep {

// Says of each diagnosis whether the program or a machine is behind it. A symptom counts only if it
// is on a rank that the fault involves, dates from the fault's time, and could cause such a fault.
void FindOrigins(const Attempt& attempt, Micros now, Diagnoses& diagnoses);

}  // namespace lockstep
