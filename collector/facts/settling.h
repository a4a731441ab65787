#pragma once

#include "collector/model/attempt.h"

namespace lockstep {

// Compares what can be compared only once members have all reached a position, lists the channels
// that the checks should look at, and lets go of the rest.
void Settle(Attempt& attempt, Micros now);
// Only the channels of messages. A large job has so many that each is best settled after its batch,
// while it is still in the cache.
void SettlePairs(Attempt& attempt, Micros now);

}  // namespace lockstep
