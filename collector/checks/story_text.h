#pragma once

#include <string>
#include <vector>

#include "collector/checks/alignment.h"
#include "collector/finding.h"

// Tells a Story as a finding.
namespace lockstep {

// Ranks that made the same calls, and the track of one of them.
struct Side {
  Ranks ranks;
  const Track* track = nullptr;
};

struct Dispute {
  Side reference;
  Side suspect;
  uint64_t position = 0;
  Story story;
  bool decided = true;  // Otherwise the evidence fits the reverse story as well.
};

std::string Summarise(const Dispute& dispute);
// Fills in the kind, summary, details, sites, aligned calls and advice. `others` get columns too.
void Tell(Finding& finding, const Dispute& dispute, const std::vector<Side>& others = {});
// The position that a told finding marks.
std::optional<uint64_t> DriftStart(const Finding& finding);

}  // namespace lockstep
