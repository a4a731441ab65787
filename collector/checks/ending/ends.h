#pragma once

#include <map>

#include "collector/checks/ending/end_reason.h"
#include "collector/checks/ending/needs.h"
#include "collector/diagnosis/diagnosis.h"

namespace lockstep {

// How an attempt's ranks have ended so far, and whether the job as a whole was told to.
class Ends {
 public:
  explicit Ends(const CheckInput& input);

  // Before it joins, a process counts only as one of several that a launcher numbered.
  bool IsRank(const Process& process) const;
  uint32_t CountOf(EndReason reason) const;
  std::optional<EndReason> first_reason() const { return first_reason_; }

  const std::optional<Interruption>& interruption() const { return interruption_; }
  bool FollowsInterruption(Micros at, Micros slack) const;
  bool FollowsInterruption(const Process& gone) const;
  bool was_interrupted() const { return was_interrupted_; }

 private:
  void FindInterruption();

  const Attempt& attempt_;
  std::optional<Interruption> interruption_;
  std::map<EndReason, uint32_t> counts_;
  std::optional<EndReason> first_reason_;
  bool was_interrupted_ = false;
};

// Whether a launcher will start the job again after this process's failure, and still may.
bool IsLeftToLauncher(const CheckInput& input, const Process& process, Micros failed_at);

constexpr bool IsFromOutside(EndReason reason) {
  return reason == EndReason::kCtrlC || reason == EndReason::kKilled ||
         reason == EndReason::kTornDown;
}

}  // namespace lockstep
