#pragma once

#include <deque>
#include <unordered_map>
#include <vector>

#include "collector/views/call_stream.h"

namespace lockstep {

// The last calls of an attempt's ranks, by group, small enough to draw.
struct Timeline {
  // Ranks whose last calls agree. The calls are those of the first.
  struct Lane {
    Ranks ranks;
    bool has_culprit = false;
    Micros offset_us = 0;  // Added to the calls' times, it gives a time common to all lanes.
    std::vector<SeenCall> calls;
  };
  struct Band {
    const Group* group = nullptr;
    std::vector<Lane> lanes;
    size_t ranks_left_out = 0;
    size_t groups_alike = 0;  // Others that it stands for.
  };

  std::vector<Band> bands;
  size_t groups_left_out = 0;
};

// Keeps each member's last calls, and fewer of them the more members there are.
class TimelineRecorder {
 public:
  void Add(const SeenCall& call);
  // The groups of `culprits` come first. They and `notable` are not folded with other ranks.
  Timeline Conclude(const Attempt& attempt, const Ranks& culprits, const Ranks& notable);

  using Calls = std::unordered_map<const Member*, std::deque<SeenCall>>;

 private:
  Calls calls_;
  size_t held_ = 0;
  size_t calls_per_member_ = 2048;
};

}  // namespace lockstep
