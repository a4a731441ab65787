// Decides which attempt a process belongs to, and which member of which group it is.
#pragma once

#include <string>

#include "collector/model/model.h"

namespace lockstep {

struct GroupAnnouncement {
  const Backend* backend = &backends::kUnknown;
  Attempt::GroupKey key;  // Equal on all members.
  std::string name;
  Rank rank = 0;
  uint32_t size = 0;
  bool whole_world = false;
  Ranks members;  // Their global ranks, where those are known.
  const Member* parent = nullptr;
  Micros timeout = 0;
  bool ambiguous = false;
};

void AddProcess(Model& model, Process& process);
void Identify(Model& model, Process& process, Process::Identity identity);
void AddRank(Model& model, Process& process, const std::string& job, Rank rank,
             uint32_t world_size);

// Null if the member cannot exist, or another process has announced it.
Member* AddMember(Model& model, Process& process, GroupAnnouncement announcement);

}  // namespace lockstep
