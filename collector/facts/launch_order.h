// Notices two calls that one member launched in one order, and a peer in the other.
#pragma once

#include "collector/model/attempt.h"

namespace lockstep {

// For a call that has just been filed, and that its thread launched straight after `last`, on
// another channel. Returns the stamp that it has displaced.
uint64_t CompareOrder(const Process::LastLaunch& last, const Sequence& sequence, const Call& call,
                      Arrivals& arrivals, Micros now);

}  // namespace lockstep
