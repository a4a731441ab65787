#include "tests/support/simulated_poll.h"

#include <algorithm>

namespace lockstep::testing {
namespace {

constexpr Micros kShortestReportedLaunch = 100 * kMillisecond;

// The nearest unfinished calls that `pending` is or waits behind, oldest first. A sender knows
// nothing of the kernels in between.
std::vector<const SimulatedWork*> NearestCalls(std::vector<const SimulatedWork*> pending) {
  std::vector<const SimulatedWork*> calls;
  std::set<const SimulatedWork*> visited;
  while (!pending.empty()) {
    const SimulatedWork* work = pending.back();
    pending.pop_back();
    if (work->is_done() || !visited.insert(work).second) continue;
    if (work->sequences.empty()) {
      pending.insert(pending.end(), work->behind.begin(), work->behind.end());
    } else if (work->sequences.front() != 0) {
      calls.push_back(work);
    }
  }
  std::ranges::sort(calls, {}, [](const SimulatedWork* call) { return call->sequences.front(); });
  return calls;
}

void PollThread(FakeProcess& process, uint32_t number, SimulatedThread& thread) {
  const std::vector<const SimulatedWork*> calls = NearestCalls(thread.seen_waiting_for);
  std::erase_if(thread.reported_waiting_for, [&](const SimulatedWork* call) {
    if (std::ranges::count(calls, call) > 0) return false;
    if (!call->is_done()) process.Block(call->sequences.front(), number, true);
    return true;
  });
  for (const SimulatedWork* call : calls) {
    if (thread.reported_waiting_for.insert(call).second)
      process.Block(call->sequences.front(), number, false,
                    call->stream != 0 && call->state != SimulatedWork::State::kUnlaunched);
  }
}

void PollLaunch(FakeProcess& process, SimulatedWork& launch) {
  const bool started = launch.state >= SimulatedWork::State::kReached;
  if (launch.reported_start == started ||
      process.now_us - launch.entered_at < kShortestReportedLaunch)
    return;
  launch.reported_start = started;
  std::vector<uint64_t> after;
  for (const SimulatedWork* call : NearestCalls(launch.behind)) {
    if (call->stream != launch.stream) after.push_back(call->sequences.back());
  }
  process.Progress(launch.sequences.front(), started, after);
}

}  // namespace

void Poll(SimulatedRank& rank, const SimulationOptions& options) {
  for (auto& [number, thread] : rank.threads) PollThread(rank.process, number, thread);
  if (!options.observes_completion) return;
  for (SimulatedWork* work : rank.unfinished) {
    const bool has_markers = work->stream != 0 && !work->sequences.empty() &&
                             work->sequences.front() != 0 &&
                             work->state != SimulatedWork::State::kUnlaunched;
    if (!has_markers) continue;
    if (!rank.fault) {
      PollLaunch(rank.process, *work);
    } else if (!std::exchange(rank.fault->is_reported, true)) {
      rank.process.FaultDevice(rank.fault->code);  // It shows only when a marker is queried.
    }
  }
}

}  // namespace lockstep::testing
