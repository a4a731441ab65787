// Gathers a world's laps by round, and charges each round's delay to the ranks that caused it.
#pragma once

#include "collector/model/attempt.h"

namespace lockstep {

void BeginRounds(const Process& process);
// Null if that round of the process's world is over, or too far ahead.
WorldPace::Round* OpenRound(const Process& process, uint32_t number, Micros now);
void AddSample(WorldPace::Round& round, Process& process, Sample sample);
// Hands in the process's lap. A round is compared once it has them all.
void EndLap(Process& process, Micros now);
void EndRounds(const Process& process);

}  // namespace lockstep
