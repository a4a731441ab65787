// Cuts each process's time into rounds, and each round into its own time and its waits.
#pragma once

#include "collector/model/attempt.h"

namespace lockstep {

// After the call has been filed, and before it is pending. False if another thread is followed.
bool PaceEntry(Process& process, const Sequence& sequence, const EnteredCall& entered,
               Arrivals* arrivals, Micros now);
// The entry and the finish of a folded call.
void PacePassage(Process& process, const Sequence& sequence, const EnteredCall& entered,
                 Arrivals* arrivals, Micros duration, Micros now);
void PaceSpent(Process& process, const Lap& part, bool on_stream);
void PaceFoldedSample(Process& process, Sample sample, bool beside_calls, Micros interval,
                      Micros now);
// Before the member's progress is brought up to date.
void PaceFinish(Process& process, const PendingCall& call, Micros time_us, Micros now);
void PaceSample(Process& process, uint32_t thread, Sample sample, Micros interval);
void PaceEnd(Process& process, Micros now);

}  // namespace lockstep
