#pragma once

#include "collector/checks/alignment/blame.h"
#include "collector/checks/ending/end_reason.h"
#include "collector/checks/ending/needs.h"

namespace lockstep {

// Ranks that ended alike, or that live on and have closed a group that others still use.
struct Ending {
  // What DDP's reducer had done when it raised.
  struct Reducer {
    bool has_unused_parameters = false;  // Otherwise one got two gradients.
    Interned<CallSpec> unreduced_bucket;
  };

  Ranks ranks;
  ProcessRef first;
  bool had_joined = false;
  std::optional<EndRef> end;  // Empty while it lives, or if its records just stop.
  bool is_handled = false;    // That is an exception, for which it has closed the group.
  bool has_vanished = false;
  std::optional<Need> need;
  std::optional<Stack> closed_at;  // Where it closed the group that it is needed in.
  std::optional<CallRef> last_call;
  std::optional<UnequalCalls> skipped;  // It left too soon because it had skipped these.
  std::optional<Decision> decision;     // Or because of this.
  std::optional<Reducer> reducer;
  Ranks unrecorded;  // The cause may lie with these, so nobody is blamed.
};

struct JobInterrupted {
  uint32_t signal = 0;
  bool by_launcher = false;
};

// Finds the ranks that ended first, and tells them from those that ended because of it and from a
// job that was interrupted as a whole.
struct EndingsCheck {
  static Diagnoses Run(const CheckInput& input);
};

}  // namespace lockstep
