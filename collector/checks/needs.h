#pragma once

#include <optional>
#include <unordered_map>

#include "collector/model/attempt.h"

namespace lockstep {

// A call or a join that other ranks have entered and that cannot finish without one process.
struct Need {
  Ranks waiting;
  const Group* group = nullptr;
  const Track* own = nullptr;    // The needed process's track. Null for a join.
  const Track* other = nullptr;  // A waiting rank's track, which has a call at `position`.
  uint64_t position = 0;
  Stack join_stack;
};

// Finds who needs processes that will make no more calls.
class Needs {
 public:
  explicit Needs(const Attempt& attempt);

  std::optional<Need> Of(const Process& process) const;
  // `unfinished_too` counts calls that the seat had entered but not finished.
  static std::optional<Need> Of(const Seat& seat, bool unfinished_too);

 private:
  std::unordered_map<const Process*, std::shared_ptr<Need>> joins_;
};

}  // namespace lockstep
