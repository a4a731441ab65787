#pragma once

#include <string>

#include "collector/engine.h"
#include "collector/progress.h"
#include "collector/sources/dumps/layout.h"

namespace lockstep::dumps {

// Gives the engine the records that the job's ranks would have sent, as far as their dumps tell.
// `name` must be the job's alone. Advances `progress` by one for each rank.
void Feed(const Job& job, const std::string& name, const Layout& layout, const Catalogue& catalogue,
          Engine& engine, Progress& progress);

}  // namespace lockstep::dumps
