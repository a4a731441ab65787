#pragma once

#include <array>
#include <optional>
#include <unordered_map>
#include <vector>

#include "collector/finding.h"
#include "collector/model/attempt.h"
#include "proto/console.pb.h"

namespace lockstep::console {

namespace wire = pb::console;

struct CurrentWait {
  const Seat* seat = nullptr;
  const PendingCall* call = nullptr;  // One of these two is set.
  const PendingJoin* join = nullptr;
  Micros age = 0;
};

// What the process has waited in for a second or more.
std::optional<CurrentWait> WaitOf(const Process& process);
// Null if no process was seen for the rank.
const Process* ProcessOf(const Attempt& attempt, Rank rank);
bool HasEnded(const Attempt& attempt);

// What each rank of an attempt is doing, from one pass over them. It describes and judges nothing:
// blame comes from the findings.
struct Census {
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
  Census(const Attempt& attempt, const std::vector<Finding>& findings, Micros now);

  std::vector<Entry> ranks;  // In order.
  std::array<uint32_t, wire::RankState_ARRAYSIZE> counts{};
  std::unordered_map<const Group*, GroupWait> waits;
};

}  // namespace lockstep::console
