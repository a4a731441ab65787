#include "collector/model/retirement.h"

#include <algorithm>

namespace lockstep {
namespace {

constexpr Micros kHour = 3600 * kSecond;

}  // namespace

bool IsDueToRetire(const Model& model, const Attempt& attempt) {
  // An observer may hold on to any call's group.
  if (model.observer != nullptr || attempt.retired) return false;
  const Micros quiet = model.now - attempt.active_at;
  if (quiet < kHour || attempt.serial + 1 == model.attempts.size()) return false;
  return quiet >= 24 * kHour || std::ranges::all_of(attempt.processes, [](const Process* process) {
           return process->end.has_value();
         });
}

void Retire(Model& model, Attempt& attempt) {
  for (Process* process : attempt.processes) {
    if (!process->end) {
      process->end = {.seen_at = model.now};
      --model.live_processes;
    }
    process->seats = {};
    process->joins = {};
    process->stacks = {};
    process->pending.clear();
    process->recent.clear();
    process->last_launch = {};
  }
  model.places -= attempt.places;
  attempt = {.serial = attempt.serial,
             .job = attempt.job,
             .number = attempt.number,
             .frozen = true,
             .retired = true};
}

}  // namespace lockstep
