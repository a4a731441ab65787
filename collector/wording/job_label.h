#pragma once

#include <string>

#include "collector/model/attempt.h"
#include "collector/wording/redactor.h"

namespace lockstep {

// "train.py (Slurm 4711)". Without a known script it is the job's id, which may be empty.
std::string JobLabel(const Attempt& attempt);
std::string JobLabel(const Attempt& attempt, Redactor& redactor);

}  // namespace lockstep
