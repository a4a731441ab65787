// A very large job makes more calls than can be filed one by one, but nearly all of them repeat the
// step before. Once every rank's routine has been compared with its peers', further steps of it
// agree too, so sources defer them. When some rank leaves its routine, the model is moved on by the
// steps that all have made, and only the calls after those are filed.
#pragma once

#include <cstdint>
#include <deque>

#include "collector/model/units.h"

namespace lockstep {

struct JobRoutine {
  enum class Phase { kFiling, kDeferring, kCatchingUp };

  Phase phase = Phase::kFiling;
  Micros next_try_at = 0;
  uint32_t first_round = 0;          // That is deferred.
  int64_t stride = 0;                // Of the step counter.
  uint64_t steps = 0;                // Deferred by the foremost rank, and then skipped by all.
  std::deque<uint64_t> catching_up;  // Ids of processes, the most urgent first.
};

struct ProcessRoutine {
  bool is_compared = false;
  bool is_deferring = false;  // The model lacks its newest calls, so it may be anywhere.
  bool must_catch_up = false;
  uint64_t steps = 0;  // Deferred, whole and finished. Later, those of them that are skipped.
};

struct ChannelRoutine {
  uint32_t calls = 0;  // In each step. 0 once it has been moved on.
  uint32_t members = 0;
  uint64_t from = 0;           // Every member's calls repeat from this position on.
  uint64_t reached = 0;        // By every member, when that was established.
  uint64_t skipped_until = 0;  // A member that comes late finds nothing to compare before this.
};

}  // namespace lockstep
