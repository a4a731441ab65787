#include "collector/checks/ending/ends.h"

#include <algorithm>

namespace lockstep {

Ends::Ends(const CheckInput& input) : attempt_(input.attempt), interruption_(input.interruption) {
  FindInterruption();
  if (attempt_.gone.empty()) return;
  for (const Process* process : attempt_.processes) {
    if (IsRank(*process)) ++counts_[EndReasonOf(*process)];
  }
  std::optional<Needs> needs;
  for (const Process* process : attempt_.gone) {
    if (!IsRank(*process)) continue;
    const EndReason reason = EndReasonOf(*process);
    if (!first_reason_) first_reason_ = reason;
    if (was_interrupted_ || !FollowsInterruption(*process)) continue;
    if (!needs) needs.emplace(attempt_);
    was_interrupted_ = reason != EndReason::kCleanExit || needs->Of(*process);
  }
  was_interrupted_ |=
      first_reason_ && IsFromOutside(*first_reason_) && CountOf(EndReason::kAlive) == 0;
}

void Ends::FindInterruption() {
  const auto consider = [&](const std::optional<Interruption>& other) {
    if (other && (!interruption_ || other->at < interruption_->at)) interruption_ = other;
  };
  const auto consider_end = [&](const Process& process) {
    const std::optional<uint32_t> signal = OutsideSignalOf(process);
    if (signal && (process.IsLauncher() || signal == SIGINT))
      consider({{*signal, process.gone_at()}});
  };
  consider(attempt_.interruption);
  for (const Process* process : attempt_.gone) {
    consider_end(*process);
    if (process->parent != nullptr && process->parent->IsLauncher()) consider_end(*process->parent);
  }
}

bool Ends::IsRank(const Process& process) const {
  if (process.joined()) return true;
  if (process.IsLauncher() || !process.rank || attempt_.by_rank.size() < 2) return false;
  return std::ranges::none_of(attempt_.by_rank.at(*process.rank), [&](const Process* other) {
    return other != &process && !other->IsLauncher() && (other->joined() || !other->IsGone());
  });
}

uint32_t Ends::CountOf(EndReason reason) const {
  const auto found = counts_.find(reason);
  return found == counts_.end() ? 0 : found->second;
}

bool Ends::FollowsInterruption(Micros at, Micros slack) const {
  return interruption_ && interruption_->at <= at + slack &&
         at <= interruption_->at + thresholds::kSignalLasts;
}

bool Ends::FollowsInterruption(const Process& gone) const {
  if (!interruption_) return false;
  const EndReason reason = EndReasonOf(gone);
  const bool is_own_fault = reason == EndReason::kException || reason == EndReason::kCrash;
  return !(is_own_fault && IsNotice(interruption_->signal)) &&
         FollowsInterruption(gone.gone_at(), reason == EndReason::kKilled
                                                 ? thresholds::kWaitForLauncher
                                                 : thresholds::kWaitForPeersEnds);
}

bool IsLeftToLauncher(const CheckInput& input, const Process& process, Micros failed_at) {
  if (process.identity.restart_count >= process.identity.max_restarts) return false;
  const Micros stall_after = input.settings.stall_after;
  const auto goes_on_waiting = [&](const Process* peer) {
    const Micros patience =
        std::min(thresholds::kWaitForRestart, stall_after > 0 ? stall_after : INT64_MAX);
    const auto is_long = [&](const PendingCall& call) { return peer->AgeOf(call) >= patience; };
    return peer->heard_at - failed_at >= patience && EndReasonOf(*peer) == EndReason::kAlive &&
           (!peer->joins.empty() || std::ranges::any_of(peer->pending, is_long));
  };
  return std::ranges::none_of(input.attempt.processes, goes_on_waiting);
}

}  // namespace lockstep
