// How severe a wait is, and on what grounds.
#pragma once

#include <optional>
#include <vector>

#include "collector/checks/waiting/wait_evidence.h"

namespace lockstep {

struct Grade {
  Severity severity;
  Grounds grounds;
  Waiting::Remark remark = Waiting::Remark::kNone;
};

// Whether the job means to wait here: at a site given by --idle, or in a thread that listens while
// another thread goes on making calls.
bool IsOnPurpose(const Wait& wait, const Settings& settings);

// For a cause that has been watched since `seen_at`, and has held its ranks up for `waited`. Empty
// while it is not worth a word.
std::optional<Grade> GradeOverTime(const CheckInput& input, const WaitGraph& graph,
                                   const WaitCause& cause, Micros seen_at, Micros waited);

// For causes that were seen at one moment, in their order.
std::vector<std::optional<Grade>> GradeAtOneMoment(const CheckInput& input, const WaitGraph& graph,
                                                   const std::vector<WaitCause>& causes);

}  // namespace lockstep
