#pragma once

#include <memory>
#include <optional>
#include <unordered_map>

#include "collector/checks/alignment/when.h"
#include "collector/diagnosis/references.h"
#include "collector/model/attempt.h"

namespace lockstep {

// A call or a join that other ranks have made, and that cannot finish without one process.
struct Need {
  Ranks waiting;
  GroupRef group;
  std::optional<CallRef> call;  // A waiting rank's. Empty for a join.
  Stack join_stack;
  When when;

  // For the check that found it, and not to be kept.
  const Sequence* own = nullptr;
  const Sequence* other = nullptr;
  uint64_t position = 0;
};

// Finds who needs processes that will make no more calls. Their peers need not be waiting yet, and
// may have failed already, so this goes by positions.
class Needs {
 public:
  explicit Needs(const Attempt& attempt);

  std::optional<Need> Of(const Process& process) const;
  // `unfinished_too` counts calls that the member had entered but not finished.
  static std::optional<Need> Of(const Member& member, bool unfinished_too);
  static bool IsStuckAt(const Sequence& sequence, uint64_t position);

 private:
  std::unordered_map<const Process*, std::shared_ptr<Need>> joins_;
};

}  // namespace lockstep
