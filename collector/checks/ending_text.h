#pragma once

#include <optional>
#include <vector>

#include "collector/checks/needs.h"
#include "collector/finding.h"

namespace lockstep {

// Processes that ended alike, or that are alive and have closed `closed`.
struct Ending {
  std::vector<const Process*> processes;
  std::optional<Need> need;
  const Seat* closed = nullptr;
  bool vanished = false;  // Their records stop with no end, and their peers lost them.
};

Finding TellEnding(const Ending& ending);

}  // namespace lockstep
