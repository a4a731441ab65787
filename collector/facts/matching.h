// Files each call at its position, and notes where members differ. Nothing here writes outside the
// call's own group.
#pragma once

#include "collector/model/attempt.h"

namespace lockstep {

struct Filing {
  uint64_t launch = 0;
  Arrivals::Predecessor predecessor;  // Its thread's previous launch, if on another channel.
  bool is_out_of_reach = false;       // The channel has no room for the positions on the way to it.
  Micros now = 0;
};

// Files `call` at the sequence's next position.
void File(Sequence& sequence, const Call& call, const Filing& filing, const Retention& retention);

// Takes back the sequence's last call, which the backend refused.
void Withdraw(Sequence& sequence, Micros now);

void AddSlip(Channel& channel, Slip slip);
void AddHazard(Channel& channel, Hazard hazard);
void StopChecking(Channel& channel, Unchecked reason);
void StopChecking(Group& group, Unchecked reason);

}  // namespace lockstep
