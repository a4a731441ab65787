#include "collector/wording/job_label.h"

namespace lockstep {

std::string JobLabel(const Attempt& attempt) {
  const JobName& name = attempt.name;
  if (name.script.empty()) return attempt.job;
  std::string more = name.scheduler_id;
  if (attempt.shares_name) more += (more.empty() ? "" : ", ") + attempt.job;
  return more.empty() ? name.script : name.script + " (" + more + ")";
}

std::string JobLabel(const Attempt& attempt, Redactor& redactor) {
  return redactor.enabled() ? redactor.Job(attempt.job) : JobLabel(attempt);
}

}  // namespace lockstep
