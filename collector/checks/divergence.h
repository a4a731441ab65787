#pragma once

#include <cstdint>
#include <optional>
#include <unordered_map>

#include "collector/checks/round.h"

namespace lockstep {

// Reports unequal calls at one position: skipped, extra, reordered and mismatch.
class DivergenceCheck {
 public:
  void Run(Round& round);

 private:
  struct Explained {
    uint64_t calls_kept = 0;  // When it was explained. More calls may tell a better story.
    std::optional<Finding> finding;
  };
  std::unordered_map<const Channel*, Explained> explained_;
};

}  // namespace lockstep
