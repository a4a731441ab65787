#pragma once

#include "collector/checks/slowness/slowdowns.h"
#include "collector/wording/finding.h"
#include "collector/wording/redactor.h"

namespace lockstep {

Slowdown Word(const SlowdownDiagnosis& diagnosis, const Attempt& attempt, Redactor& redactor);

// A loop's counter is the job's own, so a redacted report counts the rounds.
inline int64_t StepOf(const RoundMark& mark, const Redactor& redactor) {
  return redactor.enabled() ? int64_t{mark.round} : mark.step;
}

}  // namespace lockstep
