#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "collector/model/settings.h"
#include "collector/wording/finding.h"
#include "tests/support/program.h"

namespace lockstep::testing {

struct SimulationOptions {
  // On NCCL the hosts run ahead of their streams; on Gloo each call blocks.
  bool nccl = false;
  bool observes_completion = true;
  // For programs that do not say when they synchronise: a NCCL host has at most so many launches
  // unfinished, and none when it sleeps or ends. The sender does not see those waits.
  std::optional<size_t> max_lookahead = 24;
  uint64_t seed = 1;  // Decides each rank's pace, its clock and the delay of its messages.
  Micros duration = 8 * kSecond;  // At most: the run ends when all ranks have.
  Micros timeout = 600 * kSecond;
  Settings settings;
  std::optional<Micros> settle_after_error;  // Ends the run so long after its first error.
  // A call at this line finishes on no rank, or on all but `stuck_rank`.
  uint32_t stuck_line = 0;
  std::optional<Rank> stuck_rank;
  std::optional<Micros> interrupt_at;
  // As with --on-fault abort: the first error ends the run, and no rank's end is recorded.
  bool abort_on_error = false;
  Rank ranks_per_host = 8;
  Micros max_clock_skew = 2 * kSecond;
  // These tell apart runs whose traces are read together.
  Micros starts_at = 0;
  uint32_t first_pid = 100'000;
  std::optional<std::filesystem::path> collector_trace;
  std::optional<std::filesystem::path> sender_traces;

  bool observes_synchronisation = true;
  // A launch blocks the host until its peers have called too, if it is the first to need them.
  bool connects_on_first_use = false;
  // A NCCL send of up to so many bytes completes before its receive has started.
  uint64_t small_send_bytes = 0;
  Micros max_finish_spread = 0;  // By which the members of one call finish apart.
  // So long after a GPU has faulted its rank dies of SIGABRT, and the others after twice as long.
  std::optional<Micros> watchdog_delay;
  Micros max_report_delay = 75 * kMillisecond;
  std::optional<Rank> late_reporter;
  Micros lateness = 2 * kSecond;     // Its reports take so much longer.
  std::optional<Micros> folds_from;  // When senders are asked to fold.
  Micros report_every = 50 * kMillisecond;
};

struct SimulatedWorld {
  JobPlan plan;
  SimulationOptions options;
};

// Hosts are suspended together with their senders.
struct SimulatedPause {
  struct Span {
    Micros from = 0;
    Micros until = 0;
  };
  std::vector<Span> by_host;   // Hosts past the last are not suspended.
  bool collector_runs = true;  // While every host is suspended.
};

// Worlds that one launcher runs side by side. Each meets at a store of its own.
struct SimulatedLaunch {
  std::vector<SimulatedWorld> worlds;  // The first one's options also hold for the collector.
  bool has_distinct_ranks = false;     // The launcher's ranks run on from world to world.
  uint32_t restarts = 0;               // Each once all ranks have ended.
  std::vector<SimulatedPause> pauses;
};

struct SimulationResult {
  Report report;
  std::vector<Finding> changes;  // All that was said on the way.
  bool job_succeeded = false;    // The truth, whatever the engine says: every rank exited with 0.
  uint64_t most_steps_deferred = 0;
};

// Runs the programs in virtual time, and passes their encoded records to a real engine.
SimulationResult Simulate(const JobPlan& plan, const SimulationOptions& options = {});
SimulationResult Simulate(const SimulatedLaunch& launch);

}  // namespace lockstep::testing
