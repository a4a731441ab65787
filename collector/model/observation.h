#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "collector/model/process.h"

namespace lockstep {

// Of a thread, in the job's own code.
enum class Motion {
  kStill,
  kMoves,
  kAdvances,  // A loop's counter rose, or it made calls.
};

// What shows when a process is looked at from outside more than once.
struct Observation {
  struct Child {
    uint32_t pid = 0;
    ThreadStack thread;
  };

  Micros length = 0;
  bool has_ended = false;          // It was started and is gone, and nothing says how.
  Motion motion = Motion::kStill;  // Of its leading thread.
  uint64_t calls = 0;              // Made meanwhile.
  bool shows_all_calls = false;    // One that it waits in would be among its pending calls.
  bool has_one_group = false;
  uint32_t launched = 0;  // Processes that its launcher started on all hosts, or 0.
  std::optional<Process::Exception> handling;
  std::vector<Child> children;
  std::map<std::string, uint64_t> launches;  // Of collectives, by communicator.
  std::vector<std::string> unseen_hosts;     // Of its job. One process says it for all.

  bool WasHeldFor(Micros wait) const { return wait >= length && motion == Motion::kStill; }
};

}  // namespace lockstep
