#pragma once

#include <string>
#include <vector>

#include "collector/wording/finding.h"

namespace lockstep {

// Ranks that are in one place, in the graph of who waits for whom.
struct WaitBox {
  Ranks ranks;
  std::string doing;  // "in all_reduce, group default". Empty if the finding does not say.
  std::string where;
  bool has_culprit = false;
  std::vector<size_t> waits_for;  // Indices of other boxes.
};

// Empty if the finding has nobody waiting for anybody.
std::vector<WaitBox> DiagramOf(const Finding& finding);

}  // namespace lockstep
