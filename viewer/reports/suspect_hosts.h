#pragma once

#include <string>
#include <vector>

#include "collector/wording/finding.h"

namespace lockstep {

// Those of all findings, each once, by name.
std::vector<SuspectHost> SuspectHostsOf(const Report& report);
// "node1,node7\n", or nothing.
std::string HostList(const Report& report);

}  // namespace lockstep
