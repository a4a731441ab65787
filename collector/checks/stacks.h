#pragma once

#include <optional>
#include <string>
#include <vector>

#include "collector/diagnosis/diagnosis.h"
#include "collector/diagnosis/references.h"
#include "collector/model/observation.h"
#include "collector/model/wait_frames.h"

namespace lockstep {

// Where the ranks of a snapshot are, and what that shows.
struct RankStacks {
  // Ranks that are in one state on one path through the job's code.
  struct Place {
    enum class State { kEnded, kStopped, kElsewhere, kWaiting, kMoving };

    State state = State::kElsewhere;
    Stance stance;
    Ranks ranks;
    Location location;  // Of the first, with the labels that all of them have.
    std::optional<Process::Exception> handling;
    std::vector<Observation::Child> children;  // Of the first.
  };

  // Ranks that have launched fewer collectives on a communicator than others.
  struct Lag {
    Ranks behind;
    uint64_t launched = 0;
    Ranks ahead;
    uint64_t launched_by_others = 0;
  };

  enum class Reading {
    kBesideCalls,  // The ranks' calls say more, and this only adds to that.
    kRunning,
    kNobodyWaits,
    kAbsent,        // The culprits have ended, are stopped, or are elsewhere.
    kNeverStarted,  // They are in the world, and their launcher has started fewer.
    kOddCall,       // They wait in another call than the rest.
    kUndecided,
  };

  Reading reading = Reading::kUndecided;
  std::vector<Place> places;  // The culprits' first, then the smallest.
  std::vector<Lag> lags;
  std::optional<Micros> watched;  // Unset after a single look.
  uint64_t calls = 0;             // Made meanwhile, by all ranks.
  uint32_t world_size = 0;
  Ranks unseen;
  std::vector<std::string> unseen_hosts;
};

// Groups the ranks of a snapshot by their stacks. It names a culprit only where no recorded call
// could: one that is gone, stopped or elsewhere while others wait, or alone in another call.
struct StacksCheck {
  static Diagnoses Run(const CheckInput& input);
};

}  // namespace lockstep
