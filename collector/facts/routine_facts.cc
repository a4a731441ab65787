// Facts about calls that only repeat a step: see model/routine.h.
#include <algorithm>

#include "collector/facts/facts.h"
#include "collector/facts/pacing.h"
#include "collector/model/call_observer.h"

namespace lockstep {

void Facts::Defers(Sequence& sequence, uint64_t position, const EnteredCall& entered,
                   std::optional<Micros> duration) {
  process_.routine.is_deferring = true;
  PaceEntry(process_, sequence, entered, nullptr, model_.now);
  if (model_.observer == nullptr) return;
  model_.observer->OnEnter(sequence, position, entered);
  if (duration) model_.observer->OnFinish(process_, entered.call_id, entered.time_us + *duration);
}

void Facts::HasDeferred(uint64_t more_calls, uint64_t finished_steps) {
  model_.calls += more_calls;
  if (more_calls > 0) process_.stacks.clear();
  JobRoutine& job = process_.attempt->routine;
  if (job.phase != JobRoutine::Phase::kDeferring) return;
  // An unfinished call keeps its position.
  process_.routine.steps = process_.pending.empty() ? finished_steps : 0;
  job.steps = std::max(job.steps, finished_steps);
}

uint64_t Facts::LeavesRoutine(const Routine& routine) {
  if (process_.attempt->routine.phase == JobRoutine::Phase::kDeferring)
    EndDeferring(*process_.attempt, &process_, model_.now);
  return process_.routine.must_catch_up ? SkipSteps(process_, routine) : 0;
}

}  // namespace lockstep
