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
  enum class Type {
    kCall,
    kSleep,
    kRaise,
    kExit,
    kDie,
    kStop,
    kGapBegin,
    kGapEnd,
    kCompute,        // A kernel on `stream`. It takes `duration`, or faults with the code `number`.
    kWaitForStream,  // An event puts `stream` behind all that `awaited_stream` holds now.
    kSynchronize,    // The thread waits for `stream`, or for the whole GPU if that is 0.
    kCaptureGraph,   // Of `captured`. The graph is alive until a kDestroyGraph on its group.
    kDestroyGraph,
    kJoin,
    kAwait,  // The thread waits for its nonblocking joins, splits and Gloo calls.
    kClose,  // `operation` is destroy, finalize or abort.
    kAwaitThreads,
    kUnmatchedCall,  // No peer makes it, and nothing waits for it.
  };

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
  std::vector<Callee> callees;         // Innermost first.
  std::optional<std::string> outline;  // Of its line: a pb::Outline, serialised.
  std::string thread_entry;            // The function that its thread was started for, if any.

  Micros duration = 0;    // For kSleep and kCompute.
  uint32_t number = 0;    // The exit code, or the signal to die of.
  std::string exception;  // Its type.
  std::string message;

  uint32_t thread = 0;  // The threads of a program run side by side. 0 is the main one.
  uint32_t stream = 1;
  uint32_t awaited_stream = 0;
  bool nonblocking = false;             // For a join, a split or a Gloo call.
  bool launched_with_previous = false;  // In one NCCL group.
  std::string shown_as;
  std::vector<uint64_t> send_counts;  // By group rank, in a ragged all_to_all.
  std::vector<uint64_t> receive_counts;
  std::vector<Op> captured;  // A graph's calls, all on `group`: see kCaptureGraph and graph_launch.
  uint32_t graph_ordinal = 0;
  bool from_anyone = false;  // For a scripted receive. The simulated network does not pair these.

  bool is_message() const { return operation == "send" || operation == "recv"; }
  // It returns at once and the job polls it, so neither a wait nor its end is seen.
  bool is_nonblocking_split() const { return nonblocking && operation == "split"; }
  uint32_t element_bytes() const {
    return dtype.ends_with("64") ? 8 : dtype.ends_with("16") ? 2 : 4;
  }
};

using Program = std::vector<Op>;

struct GroupTraits {
  bool gloo = false;                // Even in a NCCL job.
  bool joined_by_programs = false;  // With a kJoin. Other groups are formed before programs start.
  std::optional<uint32_t> grown_from;
  std::optional<uint32_t> remakes;  // This group, after a restart in process.
};

struct JobPlan {
  explicit JobPlan(Rank ranks) : programs(ranks), groups(1), traits(1) {
    for (Rank rank = 0; rank < ranks; ++rank) groups[0].push_back(rank);
  }

  uint32_t AddGroup(Ranks members, GroupTraits group_traits = {}) {
    traits.push_back(group_traits);
    groups.push_back(std::move(members));
    return groups.size() - 1;
  }

  std::vector<Program> programs;
  std::vector<Ranks> groups;
  std::vector<GroupTraits> traits;  // Of each group.
};

}  // namespace lockstep::testing
