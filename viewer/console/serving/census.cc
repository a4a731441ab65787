#include "viewer/console/serving/census.h"

#include <algorithm>
#include <map>
#include <tuple>

#include "collector/model/roster.h"

namespace lockstep::console {
namespace {

using Entry = Census::Entry;

constexpr Micros kShortestWait = kSecond;
constexpr size_t kPendingCallsSearched = 64;

// A wrapper script or an earlier process may have carried the same rank.
auto Merit(const Process* process) {
  return process == nullptr ? std::tuple(false, false, false)
                            : std::tuple(true, process->joined(), !process->IsGone());
}

// A receive that was only posted holds nothing up.
bool HoldsUp(const PendingCall& call) {
  if (call.failed_us) return false;
  if (call.blocks != 0) return true;
  return call.stream != 0 && (call.observed || call.position >= call.track->channel->settled);
}

wire::RankState StateOf(const Process& process, Micros now) {
  if (process.exception) return wire::DIED;
  if (process.end) return process.end->exit_code == 0U ? wire::ENDED : wire::DIED;
  if (process.IsSilent(now)) return wire::UNREACHABLE;
  return process.stopped ? wire::STOPPED : wire::RUNNING;
}

std::vector<Entry> ListRanks(const Attempt& attempt) {
  std::vector<Entry> seen;
  seen.reserve(attempt.processes.size());
  const bool some_hold_several = attempt.joined_ranks.size() > attempt.joined;
  uint32_t size = attempt.world_size;
  for (const Process* process : attempt.processes) {
    if (!process->rank || process->IsLauncher()) continue;
    seen.push_back({.rank = *process->rank, .process = process});
    if (attempt.joined == 0) size = std::max(size, process->identity.world_size);
    if (!some_hold_several) continue;
    for (const Seat* seat : process->seats)
      seen.push_back({.rank = seat->global, .process = process});
  }
  // An index by rank costs less than sorting, but a rank can be any number.
  std::vector<Entry> ranks(std::min(size, kMaxGroupSize));
  for (Rank rank = 0; rank < ranks.size(); ++rank) ranks[rank].rank = rank;
  std::map<Rank, Entry> beyond;
  for (const Entry& entry : seen) {
    Entry& held = entry.rank < ranks.size() ? ranks[entry.rank] : beyond[entry.rank];
    if (held.process == nullptr || Merit(held.process) < Merit(entry.process)) held = entry;
  }
  for (const auto& [rank, entry] : beyond) ranks.push_back(entry);
  return ranks;
}

Entry* Find(std::vector<Entry>& ranks, Rank rank) {
  const auto found = std::ranges::lower_bound(ranks, rank, {}, &Entry::rank);
  return found != ranks.end() && found->rank == rank ? &*found : nullptr;
}

// The longest wait on each channel, and in each join.
using Meetings = std::map<std::pair<const void*, std::optional<Rank>>, CurrentWait>;

void NoteMeeting(Meetings& meetings, const CurrentWait& wait) {
  CurrentWait& longest = wait.call != nullptr ? meetings[{wait.call->track->channel, std::nullopt}]
                                              : meetings[{wait.seat->group, wait.join->peer}];
  if (wait.age > longest.age) longest = wait;
}

std::vector<const Seat*> Absentees(const CurrentWait& wait) {
  std::vector<const Seat*> seats;
  const Group& group = *wait.seat->group;
  if (wait.call != nullptr) {
    if (!wait.call->track->channel->IsChecked()) return seats;
    for (const Track& track : wait.call->track->channel->tracks) {
      if (track.next <= wait.call->position && track.IsKnown()) seats.push_back(track.seat);
    }
  } else if (wait.join->peer) {
    seats.push_back(&group.seats[*wait.join->peer]);
  } else if (group.IsChecked()) {
    for (const Seat& seat : group.seats) {
      if (!seat.began_joining) seats.push_back(&seat);
    }
  }
  return seats;
}

void MarkAwaited(Census& census, const Attempt& attempt, const CurrentWait& wait) {
  for (const Seat* seat : Absentees(wait)) {
    Entry* entry = KnowsGlobalRank(attempt, *seat) ? Find(census.ranks, seat->global) : nullptr;
    // A silent rank may well have arrived.
    if (entry == nullptr || entry->state == wire::UNREACHABLE) continue;
    census.waits[seat->group].awaited.push_back(entry->rank);
    if (entry->state == wire::WAITING) continue;
    entry->awaited_for = std::max(entry->awaited_for, wait.age);
    if (entry->state == wire::RUNNING) entry->state = wire::AWAITED;
  }
}

void MarkBlamed(Census& census, const Finding& finding) {
  if (finding.severity == Severity::kNote || finding.closed_at) return;
  const bool rests_on_absence = finding.kind == Kind::kStalled || finding.kind == Kind::kTransport;
  for (const Rank rank : finding.culprits) {
    Entry* entry = Find(census.ranks, rank);
    if (entry != nullptr && !(rests_on_absence && entry->state == wire::UNREACHABLE))
      entry->state = wire::BLAMED;
  }
}

}  // namespace

std::optional<CurrentWait> WaitOf(const Process& process) {
  for (const PendingJoin& join : process.joins) {
    const Micros age = process.now_us - std::max(join.entered_us, process.resumed_us);
    if (!join.failed_us && age >= kShortestWait) return {{join.seat, nullptr, &join, age}};
  }
  const Micros polled_us = process.now_us - process.completion_lag_us;
  for (size_t i = 0; i < std::min<size_t>(process.pending.size(), kPendingCallsSearched); ++i) {
    const PendingCall& call = process.pending[i];
    if (polled_us - call.entered_us < kShortestWait) break;
    if (!HoldsUp(call)) continue;
    const Seat* seat = call.track->seat;
    const Micros age =
        polled_us - std::max({call.entered_us, seat->progress_us, process.resumed_us});
    if (age >= kShortestWait) return {{seat, &call, nullptr, age}};
  }
  return std::nullopt;
}

const Process* ProcessOf(const Attempt& attempt, Rank rank) {
  const Process* best = nullptr;
  if (const auto claimants = attempt.by_rank.find(rank); claimants != attempt.by_rank.end()) {
    for (const Process* process : claimants->second) {
      if (!process->IsLauncher() && Merit(best) < Merit(process)) best = process;
    }
  }
  if (best != nullptr || attempt.joined_ranks.size() <= attempt.joined) return best;
  for (const Process* process : attempt.processes) {
    if (std::ranges::count(process->seats, rank, &Seat::global) > 0) return process;
  }
  return nullptr;
}

bool HasEnded(const Attempt& attempt) {
  return attempt.joined > 0 ? attempt.ended >= attempt.joined
                            : attempt.gone.size() >= attempt.processes.size();
}

Census::Census(const Attempt& attempt, const std::vector<Finding>& findings, Micros now)
    : ranks(ListRanks(attempt)) {
  Meetings meetings;
  for (Entry& entry : ranks) {
    if (entry.process == nullptr) continue;
    entry.state = StateOf(*entry.process, now);
    if (entry.state != wire::RUNNING) continue;
    const std::optional<CurrentWait> wait = WaitOf(*entry.process);
    if (!wait) continue;
    entry.state = wire::WAITING;
    GroupWait& group = waits[wait->seat->group];
    ++group.waiting;
    group.longest = std::max(group.longest, wait->age);
    NoteMeeting(meetings, *wait);
  }
  for (const auto& [key, wait] : meetings) MarkAwaited(*this, attempt, wait);
  for (const Finding& finding : findings) {
    if (finding.attempt_serial == attempt.serial) MarkBlamed(*this, finding);
  }
  for (const Entry& entry : ranks) ++counts[entry.state];
}

}  // namespace lockstep::console
