#include "collector/checks/hazards.h"

#include <fmt/core.h>

#include "collector/checks/advice.h"
#include "collector/checks/describe.h"

namespace lockstep {
namespace {

// While the call is unfinished or unequal it has not worked, and another check has more to say.
bool HasWorked(const Hazard& hazard) {
  const Channel& channel = *hazard.track->channel;
  const bool diverged = channel.divergence && channel.divergence->position <= hazard.position + 1;
  return channel.IsChecked() && !diverged && channel.settled > hazard.position &&
         std::ranges::none_of(hazard.track->seat->process->pending, [&](const PendingCall& call) {
           return call.observed && call.track == hazard.track && call.position == hazard.position;
         });
}

Finding Explain(const Hazard& hazard) {
  const Rank rank = hazard.track->seat->global;
  const CallSpec& spec = *hazard.call.spec;
  const std::string call = fmt::format("{} at {}", spec.signature.operation, Where(hazard.call));
  Finding finding{.kind = Kind::kMismatch, .severity = Severity::kWarning};
  Cite(finding, {rank}, hazard.call);
  switch (hazard.type) {
    case Hazard::Type::kDtypeOfEqualBytes:
      finding.summary = fmt::format(
          "rank {} passed {} to the {}, where a peer passed {}: the bytes are copied, not "
          "converted",
          rank, NameTensor(spec), call, NameTensor(*hazard.other));
      finding.advice = advice::ForDifference(Difference::kDtype);
      break;
    case Hazard::Type::kLaunchBoundary:
      finding.summary = fmt::format(
          "rank {} and a peer put the {} in different NCCL groups, which can hang or corrupt data",
          rank, call);
      finding.advice = advice::kLaunchBoundary;
      break;
    case Hazard::Type::kOppositeOrder:
      finding.kind = Kind::kReordered;
      finding.summary = fmt::format(
          "rank {} made the {} at {} before the {}, and a peer the other way round, which works "
          "only by luck",
          rank, hazard.other->signature.operation, Where(*hazard.other->site), call);
      finding.advice = hazard.track->channel->type == Channel::Type::kPair ? advice::kSendFirst
                                                                           : advice::kGroupOrder;
      Cite(finding, {rank}, Stack{hazard.other->site});
      break;
  }
  finding.count = hazard.count;
  finding.began_at = hazard.began_at;
  return finding;
}

}  // namespace

void CheckHazards(Round& round) {
  for (const auto& [key, hazard] : round.attempt.hazards) {
    if (!HasWorked(hazard) || round.caught.contains(hazard.track->seat->process)) continue;
    round.Claim(fmt::format("hazard {} {}", static_cast<int>(key.first), key.second),
                Explain(hazard));
  }
}

}  // namespace lockstep
