#pragma once

#include <optional>
#include <vector>

#include "collector/checks/round.h"

namespace lockstep {

// Reports calls that match in every argument but carry different keys, so that nothing hangs and
// the wrong values may be summed. Keys prove nothing, so this is at most a warning.
class KeyCheck {
 public:
  void Run(Round& round);

 private:
  struct Explained {
    std::optional<Finding> finding;
    bool is_final = false;
  };
  std::vector<Explained> explained_;  // As in Attempt::differing_keys.
};

}  // namespace lockstep
