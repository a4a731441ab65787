#include "collector/checks/needs.h"

#include <algorithm>
#include <map>

#include "collector/model/roster.h"
#include "collector/phrases.h"

namespace lockstep {
namespace {

// A receive may be posted and never needed, and a small send may finish alone.
bool IsStuckAt(const Track& track, uint64_t position) {
  const Process& process = *track.seat->process;
  return std::ranges::any_of(process.pending, [&](const PendingCall& call) {
    if (call.track != &track || call.position < position) return false;
    const Micros age = process.now_us - process.completion_lag_us - call.entered_us;
    return call.failed_us || call.blocks != 0 ||
           (call.stream != 0 && call.observed && age >= kSecond);
  });
}

std::optional<Need> NeedAt(const Track& track, uint64_t position, bool must_be_stuck) {
  Need need{.group = track.channel->group, .own = &track, .position = position};
  for (const Track& other : track.channel->tracks) {
    if (other.seat->process == track.seat->process || other.At(position) == nullptr) continue;
    if (must_be_stuck && !IsStuckAt(other, position)) continue;
    need.waiting.push_back(other.seat->global);
    if (need.other == nullptr) need.other = &other;
  }
  if (need.other == nullptr) return std::nullopt;
  need.waiting = Sorted(std::move(need.waiting));
  return need;
}

bool IsTrustworthy(const Track& track) {
  return track.IsKnown() && track.channel->IsChecked() && !track.channel->divergence;
}

}  // namespace

Needs::Needs(const Attempt& attempt) {
  std::map<uint32_t, std::shared_ptr<Need>> by_group;
  for (const Process* process : attempt.processes) {
    for (const PendingJoin& join : process->joins) {
      const Group& group = *join.seat->group;
      if (!group.IsChecked()) continue;
      if (join.peer) {
        joins_.try_emplace(
            HolderOf(attempt, group.seats[*join.peer]),
            std::make_shared<Need>(
                Need{.waiting = {join.seat->global}, .group = &group, .join_stack = join.stack}));
        continue;
      }
      std::shared_ptr<Need>& need = by_group[group.serial];
      if (!need) need = std::make_shared<Need>(Need{.group = &group, .join_stack = join.stack});
      need->waiting.push_back(join.seat->global);
    }
  }
  for (auto& [serial, need] : by_group) {
    need->waiting = Sorted(std::move(need->waiting));
    for (const Seat& seat : need->group->seats) {
      if (!seat.began_joining) joins_.try_emplace(HolderOf(attempt, seat), need);
    }
  }
}

std::optional<Need> Needs::Of(const Process& process) const {
  const bool ended_badly = process.exception || (process.end && process.end->exit_code != 0U);
  for (const Seat* seat : process.seats) {
    if (std::optional<Need> need = Of(*seat, ended_badly)) return need;
  }
  const auto join = joins_.find(&process);
  return join == joins_.end() ? std::nullopt : std::optional(*join->second);
}

std::optional<Need> Needs::Of(const Seat& seat, bool unfinished_too) {
  for (const Track* track : seat.tracks) {
    if (track->channel->furthest <= track->next || !IsTrustworthy(*track)) continue;
    if (auto need = NeedAt(*track, track->next, track->channel->type == Channel::Type::kPair)) {
      return need;
    }
  }
  if (!unfinished_too) return std::nullopt;
  const auto oldest = std::ranges::find(seat.process->pending, &seat,
                                        [](const PendingCall& call) { return call.track->seat; });
  if (oldest == seat.process->pending.end() || !IsTrustworthy(*oldest->track)) return std::nullopt;
  return NeedAt(*oldest->track, oldest->position, true);
}

}  // namespace lockstep
