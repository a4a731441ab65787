#include "collector/sources/records/job_deferring.h"

namespace lockstep {

void TryDeferring(Attempt& attempt, StreamReaders& readers, Micros now) {
  if (attempt.routine.phase != JobRoutine::Phase::kFiling || now < attempt.routine.next_try_at)
    return;
  CompareRoutines(attempt, now, [&](const Process& process) {
    const auto reader = readers.find(process.id);
    return reader == readers.end() ? std::nullopt : reader->second.FindRoutine();
  });
}

void CatchUpOnDeferred(Attempt& attempt, StreamReaders& readers, Micros now, bool is_last) {
  JobRoutine& routine = attempt.routine;
  if (routine.phase == JobRoutine::Phase::kDeferring &&
      (is_last || !attempt.wanted_counts.empty())) {
    EndDeferring(attempt, nullptr, now);
  }
  if (routine.phase != JobRoutine::Phase::kCatchingUp) return;
  // What an end means depends on where every peer is.
  size_t left = is_last || !attempt.gone.empty() ? SIZE_MAX : thresholds::kCaughtUpPerCheck;
  for (; left > 0 && !routine.catching_up.empty(); --left, routine.catching_up.pop_front()) {
    if (const auto reader = readers.find(routine.catching_up.front()); reader != readers.end())
      reader->second.CatchUp();
  }
  if (routine.catching_up.empty()) routine = {};
}

}  // namespace lockstep
