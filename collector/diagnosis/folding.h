#pragma once

#include "collector/diagnosis/diagnosis.h"

namespace lockstep {

// Leaves the causes, most fundamental first, whatever order they came in. A cause takes on the
// grounds of a stronger error that follows from it, so a wait past its limit always counts.
Diagnoses Fold(Diagnoses diagnoses);

}  // namespace lockstep
