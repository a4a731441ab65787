#pragma once

#include <vector>

#include "collector/model/model.h"
#include "collector/wording/finding.h"

namespace lockstep {

std::vector<UnseenCollectives> WordUnseen(const Model& model);

}  // namespace lockstep
