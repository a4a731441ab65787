// Files each call at its position, and notes where members differ. Nothing here writes outside the
// call's own group.
#pragma once

#include "collector/model/attempt.h"

namespace lockstep {

struct Filing {
  uint64_t launch = 0;
  bool is_out_of_reach = false;  // The channel has no room for the positions on the way to it.
  Micros now = 0;
};

// Files `call` at the sequence's next position. Null if it cannot be compared.
Arrivals* File(Sequence& sequence, const Call& call, const Filing& filing,
               const Retention& retention);

// As File, for the call that nearly all are: the very same as every member's before it. Null, with
// nothing done, for any other.
inline Arrivals* FileIfAgreed(Sequence& sequence, const Call& call, uint64_t launch) {
  Channel& channel = *sequence.channel;
  const uint64_t position = sequence.next;
  const Call* shared = channel.shared.At(position);
  Arrivals* arrivals = channel.arrivals.At(position);
  if (shared == nullptr || arrivals == nullptr || *shared != call || !call.spec->is_plain ||
      !arrivals->uniform || arrivals->reference != call.spec || sequence.kept_until != position ||
      arrivals->continues_launch != (sequence.last_launch == launch) || channel.divergence) {
    return nullptr;
  }
  sequence.kept_until = ++sequence.next;
  sequence.last_launch = launch;
  ++arrivals->count;
  return arrivals;
}

// Puts `spec`, which has the counts that were folded, in the place of the member's call.
void FileCounts(Sequence& sequence, uint64_t position, const Interned<CallSpec>& spec, Micros now);

// Takes back the sequence's last call, which the backend refused.
void Withdraw(Sequence& sequence, Micros now);

void AddSlip(Channel& channel, Slip slip);
void AddHazard(Channel& channel, Hazard hazard);
void StopChecking(Channel& channel, Unchecked reason);
void StopChecking(Group& group, Unchecked reason);

}  // namespace lockstep
