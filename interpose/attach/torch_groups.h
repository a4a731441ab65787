// What torch.distributed keeps in its Python module, and in the frames of a group's set-up.
#pragma once

#include <optional>
#include <vector>

#include "interpose/attach/interpreter.h"
#include "proto/snapshot.pb.h"

namespace lockstep::attach {

struct Place {
  uint32_t rank = 0;
  uint32_t world_size = 0;  // 0 if unknown.
};

// In the default group, also while that is being set up.
std::optional<Place> PlaceInTorch(const Interpreter& python);

// Those that are complete.
std::vector<pb::WatchedProcess::Group> TorchGroups(const Interpreter& python);
// The one that the thread is setting up, if any. A default group's size may be left unknown.
std::optional<pb::WatchedProcess::Group> GroupBeingJoined(const Interpreter& python,
                                                          uintptr_t thread_state);

}  // namespace lockstep::attach
