#include "collector/model/pace.h"

#include <map>

#include "collector/model/attempt.h"

namespace lockstep {
namespace {

Micros WaitSoFar(const ProcessPace& pace) {
  return pace.lap.wait + std::max<Micros>(pace.finished_us - pace.entered_us, 0);
}

// Nothing is known of the time before the first call, so the first round goes by its waits.
Micros OwnSoFar(const ProcessPace& pace) {
  return pace.round == 0 ? -WaitSoFar(pace) : pace.lap.own;
}

}  // namespace

bool Losses::HasFaded(Micros elapsed) const {
  return lost < (elapsed - from) / thresholds::kFadedPart;
}

KeptWaiting::KeptWaiting(const Attempt& attempt) {
  std::map<uint32_t, std::vector<const ProcessPace*>> foremost;
  for (const Process* process : attempt.processes) {
    if (!process->pace.is_whole) continue;
    std::vector<const ProcessPace*>& paces = foremost[process->world];
    if (!paces.empty() && paces[0]->round < process->pace.round) paces.clear();
    if (paces.empty() || paces[0]->round == process->pace.round) paces.push_back(&process->pace);
  }
  for (auto& [world, paces] : foremost) {
    const auto middle = paces.begin() + (std::ssize(paces) - 1) / 2;
    std::ranges::nth_element(paces, middle, {}, [](const auto* pace) { return OwnSoFar(*pace); });
    by_world_[world] = {(*middle)->round, OwnSoFar(**middle), WaitSoFar(**middle)};
  }
}

Micros KeptWaiting::By(const Process& process) const {
  const ProcessPace& pace = process.pace;
  const auto usual = by_world_.find(process.world);
  if (!pace.is_whole || usual == by_world_.end() || usual->second.round != pace.round)
    return pace.kept_waiting;
  const Micros late =
      std::min(OwnSoFar(pace) - usual->second.own, usual->second.wait - WaitSoFar(pace));
  return pace.kept_waiting + std::max<Micros>(late, 0);
}

}  // namespace lockstep
