#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "collector/model/units.h"

namespace lockstep::testing {

// A frame between a simulated rank's line and PyTorch.
struct Callee {
  std::string file;
  std::string function;
  uint32_t line = 1;
  std::vector<std::pair<std::string, std::string>> arguments;
};

// One thing that a simulated rank does. A call's site is `line` of train.py, in one loop per entry
// of `loops`.
struct Op {
  enum class Type { kCall, kSleep, kRaise, kExit, kDie, kStop, kGapBegin, kGapEnd };

  Type type = Type::kCall;
  uint32_t line = 1;
  uint32_t group = 0;  // 0 is the world.
  std::string operation = "all_reduce";
  uint64_t count = 1;
  std::string dtype = "float32";
  std::string reduction = "sum";  // Ignored by operations that reduce nothing.
  std::optional<Rank> root;
  Rank peer = 0;  // Global.
  std::string key;
  std::optional<int64_t> step;
  std::vector<uint32_t> loops;
  bool in_backward = false;
  std::vector<Callee> callees;  // Innermost first.

  Micros duration = 0;    // For kSleep.
  uint32_t number = 0;    // The exit code, or the signal to die of.
  std::string exception;  // Its type.
  std::string message;
};

using Program = std::vector<Op>;

struct JobPlan {
  explicit JobPlan(Rank ranks) : programs(ranks), groups(1) {
    for (Rank rank = 0; rank < ranks; ++rank) groups[0].push_back(rank);
  }

  uint32_t AddGroup(Ranks members) {
    groups.push_back(std::move(members));
    return groups.size() - 1;
  }

  std::vector<Program> programs;
  std::vector<Ranks> groups;  // All are formed before the programs start.
};

}  // namespace lockstep::testing
