#include "collector/checks/alignment/usual_order.h"

#include <vector>

namespace lockstep {
namespace {

// A short history after a gap may be only a part of one step, whose inner loop would pass for the
// usual order. That is unlikely if it is most of the run.
bool ShowsUsualOrder(const Process& process) {
  return process.gaps == 0 || process.recent.size() >= thresholds::kCallsThatShowHistory ||
         (!process.recent.empty() && process.recent.size() >= process.recent.front().call_id);
}

}  // namespace

std::optional<Deviation> FindDeviationUpTo(const Member& member, uint64_t call_id) {
  const Process& process = *member.process;
  if (!ShowsUsualOrder(process)) return std::nullopt;
  const ThreadSet threads = member.threads != 0 ? member.threads : process.threads;
  std::vector<uint64_t> tokens;
  std::vector<size_t> indices;
  for (size_t index = 0; index < process.recent.size(); ++index) {
    const RecentCall& call = process.recent[index];
    if (call.call_id > call_id) break;
    // Another thread's calls fall between these at random.
    if ((call.sequence->member->threads & threads) == 0) continue;
    tokens.push_back(Mix(call.spec->site->path, reinterpret_cast<uintptr_t>(call.sequence)));
    indices.push_back(index);
  }
  const std::optional<Deviation> deviation = FindRecentDeviation(tokens);
  if (!deviation) return std::nullopt;
  return {{indices[deviation->index], indices[deviation->expected]}};
}

std::optional<bool> LeftUsualOrderBefore(const Sequence& sequence, uint64_t position) {
  const Process& process = *sequence.member->process;
  uint64_t at = sequence.next;
  for (size_t index = process.recent.size(); index-- > 0;) {
    const RecentCall& call = process.recent[index];
    if (call.sequence == &sequence && --at == position)
      return FindDeviationUpTo(*sequence.member, call.call_id).has_value();
  }
  return std::nullopt;
}

}  // namespace lockstep
