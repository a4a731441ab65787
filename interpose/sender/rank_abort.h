#pragma once

#include <chrono>
#include <csignal>
#include <cstdint>

#include "interpose/sender/rank_process.h"
#include "proto/environment.h"
#include "proto/variables.h"

namespace lockstep {

// Ends a rank whose job asked for that: SIGTERM, and SIGKILL after the grace.
class RankAbort {
 public:
  explicit RankAbort(const RankProcess& rank) : rank_(rank) {}

  // The collector repeats its order, and only the first counts.
  void Begin(uint64_t now_ns) {
    if (kill_at_ns_ != UINT64_MAX || !JobAsksForAbort()) return;
    const std::chrono::nanoseconds grace = AbortGrace();
    kill_at_ns_ = now_ns + grace.count();
    // `lockstep run` sends SIGTERM itself, and a second one could cut a checkpoint short.
    if (grace.count() == 0 || !Variable("LOCKSTEP_SUPERVISED").empty()) return;
    rank_.Signal(SIGTERM);
    rank_.Signal(SIGCONT);
  }

  void KillIfDue(uint64_t now_ns) const {
    if (now_ns >= kill_at_ns_) rank_.Signal(SIGKILL);
  }

 private:
  const RankProcess& rank_;
  uint64_t kill_at_ns_ = UINT64_MAX;
};

}  // namespace lockstep
