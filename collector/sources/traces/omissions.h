#pragma once

#include "collector/model/model.h"
#include "collector/sources/traces/inventory.h"
#include "collector/wording/finding.h"

namespace lockstep {

// Adds to a report what its files, which have been read, do not hold.
void TellOmissions(const Inventory& inventory, const Model& model, Report& report);

}  // namespace lockstep
