#include "collector/checks/routine.h"

#include <vector>

namespace lockstep {
namespace {

constexpr size_t kAmpleHistory = 32;

// A short history after a gap may be only a part of one step, whose inner loop would pass for the
// routine. That is unlikely if it is most of the run.
bool ShowsRoutine(const Process& process) {
  return process.gaps == 0 || process.recent.size() >= kAmpleHistory ||
         (!process.recent.empty() && process.recent.size() >= process.recent.front().sequence);
}

}  // namespace

std::optional<Lapse> FindLapseUpTo(const Process& process, uint64_t sequence) {
  if (!ShowsRoutine(process)) return std::nullopt;
  std::vector<uint64_t> tokens;
  for (const RecentCall& call : process.recent) {
    if (call.sequence > sequence) break;
    tokens.push_back(Mix(call.spec->site->place, reinterpret_cast<uintptr_t>(call.track)));
  }
  return FindRecentLapse(tokens);
}

std::optional<bool> LeftRoutineBefore(const Track& track, uint64_t position) {
  const Process& process = *track.seat->process;
  uint64_t at = track.next;
  for (size_t index = process.recent.size(); index-- > 0;) {
    const RecentCall& call = process.recent[index];
    if (call.track == &track && --at == position)
      return FindLapseUpTo(process, call.sequence).has_value();
  }
  return std::nullopt;
}

}  // namespace lockstep
