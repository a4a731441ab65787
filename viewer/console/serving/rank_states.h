#pragma once

#include <array>
#include <optional>
#include <unordered_map>
#include <vector>

#include "collector/model/attempt.h"
#include "collector/wording/finding.h"
#include "proto/console.pb.h"

namespace lockstep::console {

namespace wire = pb::console;

// What each rank of an attempt is doing, as the wait graph has it. It describes and judges nothing:
// blame comes from the findings.
struct RankStates {
  struct Entry {
    Rank rank = 0;
    wire::RankState state = wire::UNSEEN;
    const Process* process = nullptr;
    Micros awaited_for = 0;
  };
  struct GroupWait {
    uint32_t waiting = 0;
    Micros longest = 0;
    Ranks awaited;
  };

  // `findings` may hold other attempts' too.
  RankStates(const Attempt& attempt, const std::vector<Finding>& findings, Micros now);

  std::vector<Entry> ranks;  // In order.
  std::array<uint32_t, wire::RankState_ARRAYSIZE> counts{};
  std::unordered_map<const Group*, GroupWait> waits;
};

}  // namespace lockstep::console
