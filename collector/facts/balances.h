// Checks ragged exchanges whose counts are folded, and asks for the counts where that fails.
#pragma once

#include "collector/model/attempt.h"

namespace lockstep {

// False if this is the last member's, and they do not add up.
bool AddBalance(Channel& channel, uint64_t position, uint32_t balance);
void AskForCounts(Attempt& attempt, Channel& channel, Channel::Imbalance imbalance);

}  // namespace lockstep
