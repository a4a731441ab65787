#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "viewer/console/serving/rank_states.h"

namespace lockstep::console {

// The calls of a group's furthest member, and its messages.
uint64_t CallsOf(const Group& group);

// Call rates, from the positions that an attempt's groups had when it was last looked at.
class RateMeter {
 public:
  void Update(const Attempt& attempt, Micros now);
  // Unset until it has been looked at twice.
  std::optional<double> RateOf(const Group& group) const;

 private:
  struct Reading {
    Micros at = 0;
    std::unordered_map<uint32_t, uint64_t> calls;  // By Group::serial.
  };
  std::deque<Reading> readings_;
};

// All but `job`. `rates` is null for a run that is over.
wire::JobView ViewJob(const Attempt& attempt, const RankStates& states, const RateMeter* rates,
                      Micros now);
void AddSlowdowns(wire::JobView& view, const Attempt& attempt, const Report& report);

}  // namespace lockstep::console
