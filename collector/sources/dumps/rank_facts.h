#pragma once

#include <string>

#include "collector/model/model.h"
#include "collector/sources/common/progress.h"
#include "collector/sources/dumps/layout.h"

namespace lockstep::dumps {

// States what the job's dumps show. `name` must be the job's alone. Advances `progress` by one for
// each rank.
void StateFacts(const Job& job, const std::string& name, const Layout& layout,
                const Catalogue& catalogue, Model& model, Progress& progress);

}  // namespace lockstep::dumps
