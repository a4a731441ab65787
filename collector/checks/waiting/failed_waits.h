// What follows from waits that a job told of itself. They lack the members and the positions that
// the wait graph needs.
#pragma once

#include <optional>
#include <vector>

#include "collector/diagnosis/diagnosis.h"

namespace lockstep {

struct FailedWaits {
  enum class Reading {
    kLinkFault,
    kUnanswering,
    kUnequalCalls,  // The first two sides are one call of one group.
    kUnequalSizes,
    kNamedAbsent,
    kBehind,  // By their own counters.
    kSilent,
    kLeft,  // All the others lost a peer.
    kUnequalTally,
    kUndecided,
  };

  // Processes that gave up on the same call.
  struct Side {
    FailedWait wait;
    Ranks ranks;
    uint32_t processes = 0;  // Those without a rank too.
  };

  Reading reading = Reading::kUndecided;
  std::vector<Side> sides;  // The largest first.
  Ranks unheard;            // They told of no wait.
  std::optional<Testimony::LinkFault> link_fault;
  Ranks reporters;  // Of that.
  std::optional<Tally> tally;
  bool is_all_of_world = false;  // The first side has every rank.
  bool hides_ranks = false;
  bool left_dumps = false;
  bool was_rerun = false;
};

// Empty if the job told of no trouble with its calls.
std::optional<Diagnosis> DiagnoseFailedWaits(const Attempt& attempt);

}  // namespace lockstep
