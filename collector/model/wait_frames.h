// What a sampled stack says of whether its thread waits for other ranks.
#pragma once

#include <string>

#include "collector/model/process.h"

namespace lockstep {

struct Stance {
  enum class Type {
    kInCall,   // In a framework's call that needs other ranks.
    kBehind,   // Waiting for work that may hold such a call, as in backward() or for a GPU.
    kUnclear,  // It may be in a wait that does not show.
    kApart,    // In something else: a lock, a queue, a file, a sleep.
  };

  Type type = Type::kUnclear;
  std::string call;  // What it waits in, if that has a name.

  bool waits() const { return type <= Type::kBehind; }
};

Stance StanceOf(const ThreadStack& thread);
bool IsBackward(const Frame& frame);
// Whether a message was made by a function that waits for it, and so is part of no batch.
bool IsBlockingMessage(const Site& site);
// An idle worker process has the user's frames only by way of the line that forked it.
bool IsWorkerInUserCode(const Site& site);

// The thread that does the rank's work: the main one, unless that only hosts or awaits another.
// Null if none has a frame.
const ThreadStack* LeadingThread(const std::vector<ThreadStack>& threads);

}  // namespace lockstep
