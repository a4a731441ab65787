#pragma once

#include "collector/wording/finding.h"
#include "collector/model/model.h"
#include "collector/sources/traces/inventory.h"

namespace lockstep {

// Adds to a report what its files, which have been read, do not hold.
void TellOmissions(const Inventory& inventory, const Model& model, Report& report);

}  // namespace lockstep
