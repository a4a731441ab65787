// Ends that a job told of itself, with only their order to go by.
#pragma once

#include "collector/checks/ending/end_reason.h"
#include "collector/diagnosis/diagnosis.h"

namespace lockstep {

// The processes that failed first and of themselves. The diagnosis names those that have a rank.
struct ReportedEnd {
  EndRef end;
  std::string host;
  Ranks later;  // They failed in other ways of their own.
  bool may_have_gone_on = false;
  bool is_unexplained = false;  // A timeout that is not shown would end it in the same way.
  bool was_rerun = false;
};

struct ReportedInterruption {
  uint32_t signal = 0;
};

Diagnoses DiagnoseReportedEnds(const CheckInput& input);

}  // namespace lockstep
