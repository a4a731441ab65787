#pragma once

#include <cstdint>

#include "collector/model/model.h"

// Files each call at its position, and notes for the checks where members differ.
namespace lockstep {

struct EnteredCall {
  uint64_t sequence = 0;
  Micros time_us = 0;
  Call call;
  uint32_t thread = 0;
  uint32_t stream = 0;
  bool launched_with_previous = false;
  bool observed = true;
};

Track& CollectiveTrack(Seat& seat, Channel::Type type);
// `seat` is the sender if `sends`. `peer` is a rank of its group.
Track& PairTrack(Seat& seat, bool sends, Rank peer, int32_t tag);

// In a large job, a process's state has left the caches by the time of its next batch. Loading it
// all at once is several times quicker than missing call by call.
void Prefetch(const Process& process);

void MoveTo(Track& track, uint64_t position);
void Enter(Track& track, const EnteredCall& entered, Micros now);
void Finish(Process& process, uint64_t sequence, Micros time_us);
Window<PendingCall>::iterator FindPending(Process& process, uint64_t sequence);

// The sender and the receiver, if these two members of a ragged exchange disagree.
std::optional<std::pair<Rank, Rank>> FindUnequalCounts(const Track& a, const Track& b,
                                                       uint64_t position);

// Compares keys at the positions that every member has now reached, and lets go of them.
void Settle(Attempt& attempt, Micros now);

}  // namespace lockstep
