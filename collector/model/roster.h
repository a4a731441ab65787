#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "collector/model/model.h"

// Decides which attempt a process belongs to, and which seat of which group it takes.
namespace lockstep {

inline constexpr uint32_t kMaxGroupSize = 1 << 20;

struct GroupAnnouncement {
  Backend backend = Backend::kNccl;
  Attempt::GroupKey key;
  std::string name;
  Rank rank = 0;
  uint32_t size = 0;
  bool whole_world = false;
  Ranks members;
  const Seat* parent = nullptr;
  Micros timeout = 0;
  bool ambiguous = false;
};

void AddProcess(Model& model, Process& process);
void Identify(Model& model, Process& process, Process::Identity identity);
// Whether `seat.global` is right even while the seat is empty.
bool KnowsGlobalRank(const Attempt& attempt, const Seat& seat);
// The process in the seat, or else the one that should take it. Null if none was seen.
Process* HolderOf(const Attempt& attempt, const Seat& seat);
// Null if the seat does not exist or another process holds it.
Seat* TakeSeat(Model& model, Process& process, GroupAnnouncement announcement);

}  // namespace lockstep
