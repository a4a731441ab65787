// Decides which processes are one run of one job.
#pragma once

#include <string>

#include "collector/model/model.h"

namespace lockstep {

inline constexpr std::string_view kLoopback = "localhost";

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
  std::string store_host;
  std::vector<Secret> store_prefixes;
  std::string description;

  // Within its world.
  std::optional<Rank> DeclaredRank() const {
    if (whole_world) return rank;
    return members.empty() ? std::nullopt : std::optional(members[rank]);
  }
};

// For a source that may know none of the job's ranks. Those that it knows go by `job` too.
Attempt& AddAttempt(Model& model, const std::string& job);
void AddProcess(Model& model, Process& process);
void Identify(Model& model, Process& process, Process::Identity identity);
void AddRank(Model& model, Process& process, const std::string& job, Rank rank,
             uint32_t world_size);
// `known` is the attempt that an alias has shown, or null.
void EnrolByFirstGroup(Model& model, Process& process, const GroupAnnouncement& announcement,
                       Attempt* known);

// Whether its launcher numbered more processes than this world has, and so tells worlds apart.
bool GoesByLauncherRank(const Process& process, const GroupAnnouncement& world);
void Rename(Process& process, std::optional<Rank> rank);
void MarkJoined(Process& process);

}  // namespace lockstep
