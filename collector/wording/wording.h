#pragma once

#include <string>

#include "collector/diagnosis/diagnosis.h"
#include "collector/wording/finding.h"
#include "collector/wording/redactor.h"

namespace lockstep {

// All of the finding but what the engine adds: its number, its job and its hosts.
Finding Word(const Diagnosis& diagnosis, Redactor& redactor);

UncheckedCalls Word(Unchecked reason, uint64_t calls);

}  // namespace lockstep
