#pragma once

#include <array>

#include "collector/views/run_calls.h"

namespace lockstep {

// How run B differs from run A. Each pair holds A's and then B's. It points into both runs.
struct RunDiff {
  struct Call {
    const RunCalls::Description* description = nullptr;  // Null if the run made no such call.
    int32_t step = 0;
  };
  struct FirstDifference {
    Ranks ranks;
    std::string channel;
    uint64_t position = 0;
    std::array<Call, 2> calls;
  };
  struct ChangedPlace {
    const RunCalls::Place* place = nullptr;  // B's, if it has one.
    std::array<uint64_t, 2> calls{};
    std::array<uint64_t, 2> bytes{};
  };
  struct SlowerPlace {
    const RunCalls::Place* place = nullptr;
    bool is_inside = false;  // Otherwise the time is spent on the way to the call.
    Ranks ranks;
    std::array<Micros, 2> time{};

    Micros extra() const { return time[1] - time[0]; }
  };

  std::optional<FirstDifference> first;  // Empty if the calls are the same.
  std::vector<ChangedPlace> places;      // The largest change first.
  std::vector<const RunCalls::GroupUse*> groups_gone;
  std::vector<const RunCalls::GroupUse*> groups_added;
  std::vector<SlowerPlace> slower;  // The costliest first.
  uint64_t uncompared = 0;          // Calls that either run has lost.
};

RunDiff CompareRuns(const RunCalls& a, const RunCalls& b);

}  // namespace lockstep
