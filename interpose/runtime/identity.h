// What the launcher and the interpreter say about this process.
#pragma once

#include <cstdint>
#include <string_view>

#include "interpose/runtime/session.h"

namespace lockstep {

// On arming.
void IntroduceProcess(Session& session);
// Before its first group, by when a launcher such as Ray has set its variables.
void IntroduceRank(Session& session);

void LearnSpawnIndex(Session& session, int64_t index);

bool IsLoopback(std::string_view host);

}  // namespace lockstep
