// Decides when a job's repeated steps may be deferred, and skips them afterwards.
#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <vector>

#include "collector/model/attempt.h"

namespace lockstep {

// A step that a process has made several times in a row, with only its counter rising.
struct Routine {
  struct Part {
    Sequence* sequence = nullptr;
    uint32_t calls = 0;  // In each step.
  };

  std::vector<Part> parts;
  std::vector<uint64_t> step_sources;  // The variables that count its steps.
  uint64_t calls = 0;
  int64_t stride = 0;
  uint64_t repeats = 0;
};

// Lets the job defer, if every process that reports has a routine and they fit each other.
void CompareRoutines(Attempt& attempt, Micros now,
                     const std::function<std::optional<Routine>(const Process&)>& routine_of);

// Settles how many steps are skipped. `cause` and the members of its groups catch up first.
void EndDeferring(Attempt& attempt, const Process* cause, Micros now);

// Moves the process's part of the model on, and returns by how many of its deferred steps.
uint64_t SkipSteps(Process& process, const Routine& routine);

}  // namespace lockstep
