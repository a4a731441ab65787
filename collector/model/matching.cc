#include "collector/model/matching.h"

#include <algorithm>

namespace lockstep {
namespace {

constexpr size_t kMaxPendingCalls = 16384;
constexpr size_t kMaxRecentCalls = 512;
constexpr size_t kPairWindow = 32;
// Calls that a host makes past a divergence tell a skip from a swap; more would push out its cause.
constexpr uint64_t kCallsKeptPastDivergence = 256;
constexpr uint64_t kSettledSlotsKept = 4;
constexpr uint64_t kUnfinishedSlotsKept = 256;
constexpr Micros kLongestChargedWait = kSecond * 3600 * 24;
constexpr size_t kMaxHazards = 256;
constexpr size_t kMaxKeySources = 1024;

Channel& ChannelOf(Group& group, Channel::Type type, Rank sender, Rank receiver, int32_t tag) {
  const auto [entry, added] = group.channels.try_emplace({type, sender, receiver, tag});
  Channel& channel = entry->second;
  if (!added) return channel;
  channel.group = &group;
  channel.type = type;
  const bool is_pair = type == Channel::Type::kPair;
  channel.tracks = std::vector<Track>(is_pair ? 2 : group.seats.size());
  for (Rank i = 0; i < channel.tracks.size(); ++i) {
    channel.tracks[i].channel = &channel;
    channel.tracks[i].seat = &group.seats[!is_pair ? i : i == Channel::kSender ? sender : receiver];
    channel.tracks[i].seat->tracks.push_back(&channel.tracks[i]);
  }
  return channel;
}

void MarkUnsettled(Attempt& attempt, Channel& channel) {
  if (!std::exchange(channel.unsettled, true)) attempt.unsettled.push_back(&channel);
}

void Keep(Track& track, uint64_t position, const Call& call, const Attempt& attempt) {
  const Channel& channel = *track.channel;
  if (channel.divergence && position > channel.divergence->position + kCallsKeptPastDivergence) {
    return;
  }
  if (track.end_kept() != position) {
    track.kept.clear();
    track.first_kept = position;
  }
  track.kept.emplace_back(call);
  const size_t window = channel.type == Channel::Type::kPair
                            ? std::min(kPairWindow, attempt.window / 4)
                            : attempt.window;
  const uint64_t oldest_needed =
      std::min(channel.settled, channel.divergence ? channel.divergence->position : UINT64_MAX);
  while (track.first_kept + window < oldest_needed || track.kept.size() > attempt.max_lead) {
    track.kept.pop_front();
    ++track.first_kept;
    if (track.kept.empty()) break;
  }
}

// Null if the position is too far behind the furthest member.
Slot* SlotFor(Channel& channel, uint64_t position, Attempt& attempt) {
  if (Slot* slot = channel.SlotAt(position)) return slot;
  if (position < channel.first_slot) return nullptr;
  const size_t max_lead = attempt.max_lead;
  const uint64_t skipped = position - channel.first_slot - channel.slots.size();
  if (skipped >= max_lead || (skipped > 0 && !attempt.model->Afford(attempt, skipped))) {
    channel.slots.clear();
    channel.first_slot = position;
  }
  while (channel.first_slot + channel.slots.size() <= position) channel.slots.emplace_back();
  for (; channel.slots.size() > max_lead; ++channel.first_slot) channel.slots.pop_front();
  return channel.SlotAt(position);
}

void Diverge(Attempt& attempt, Channel& channel, Channel::Divergence divergence) {
  if (!channel.divergence) attempt.diverged.push_back(&channel);
  if (!channel.divergence || divergence.position < channel.divergence->position) {
    channel.divergence = divergence;
  }
}

void AddHazard(Attempt& attempt, Hazard hazard) {
  const std::pair key(hazard.type, hazard.call.spec->site->place);
  if (const auto known = attempt.hazards.find(key); known != attempt.hazards.end()) {
    ++known->second.count;
  } else if (attempt.hazards.size() < kMaxHazards) {
    attempt.hazards.emplace(key, std::move(hazard));
  }
}

Difference CompareMessage(const Signature& sent, const Signature& received, Backend backend) {
  if (!sent.count || !received.count) return Difference::kNone;
  // Gloo lets a receive offer more room than the message needs.
  const bool fits = backend == Backend::kGloo ? sent.bytes() <= received.bytes()
                                              : sent.bytes() == received.bytes();
  if (sent.dtype == received.dtype) return fits ? Difference::kNone : Difference::kCount;
  return sent.bytes() == received.bytes() ? Difference::kDtypeOfEqualBytes : Difference::kDtype;
}

Difference CompareWithFirst(const Track& track, const CallSpec& spec, const CallSpec& first) {
  const Channel& channel = *track.channel;
  if (channel.type != Channel::Type::kPair) {
    return spec.signature_hash == first.signature_hash ? Difference::kNone
                                                       : Compare(spec.signature, first.signature);
  }
  const bool sends = &track == &channel.tracks[Channel::kSender];
  return CompareMessage((sends ? spec : first).signature, (sends ? first : spec).signature,
                        channel.group->backend);
}

void Match(Track& track, uint64_t position, Slot& slot, const Call& call, bool continues_launch,
           Micros now) {
  Attempt& attempt = *track.seat->process->attempt;
  Channel& channel = *track.channel;
  if (slot.arrivals++ == 0) {
    slot.first = call.spec;
    slot.began_at = now;
    slot.continues_launch = continues_launch;
  } else if (slot.first != call.spec) {
    slot.uniform = false;
    const Difference difference = CompareWithFirst(track, *call.spec, *slot.first);
    if (IsFatal(difference)) return Diverge(attempt, channel, {position, slot.began_at, now});
    if (difference == Difference::kDtypeOfEqualBytes) {
      AddHazard(attempt,
                {Hazard::Type::kDtypeOfEqualBytes, &track, position, call, slot.first, now});
    }
  }
  if (channel.type != Channel::Type::kCollective) return;
  if (continues_launch != slot.continues_launch) {
    AddHazard(attempt, {Hazard::Type::kLaunchBoundary, &track, position, call, slot.first, now});
  }
  if (call.spec->send_counts.empty()) return;
  for (const Track& peer : channel.tracks) {
    if (const auto pair = FindUnequalCounts(track, peer, position)) {
      return Diverge(attempt, channel, {position, slot.began_at, now, pair});
    }
  }
}

// Notices two NCCL calls that this rank launches in one order and a peer in the other.
void WatchOrder(Track& track, uint64_t position, Slot& slot, const EnteredCall& entered,
                Micros now) {
  Process& process = *track.seat->process;
  const Process::LastLaunch& before = process.last_launch;
  if (before.channel == nullptr || before.channel == track.channel ||
      before.thread != entered.thread || entered.launched_with_previous) {
    return;
  }
  slot.after[slot.after[0].first == nullptr ? 0 : 1] = {before.channel, before.position};
  const Slot* earlier = before.channel->SlotAt(before.position);
  if (earlier != nullptr &&
      std::ranges::count(earlier->after,
                         std::pair<const Channel*, uint64_t>(track.channel, position)) > 0 &&
      !process.recent.empty()) {
    AddHazard(*process.attempt, {Hazard::Type::kOppositeOrder, &track, position, entered.call,
                                 process.recent.back().spec, now});
  }
}

void MakeRoomForPending(Process& process) {
  // Without completion data, a call that all members have made is taken to be done.
  while (!process.pending.empty()) {
    const PendingCall& oldest = process.pending.front();
    const bool done = !oldest.observed && oldest.position < oldest.track->channel->settled;
    if (!done && process.pending.size() < kMaxPendingCalls) break;
    process.pending.pop_front();
  }
}

void ChargeLatest(Process& process, const PendingCall& call, Micros spent_us) {
  Channel& channel = *call.track->channel;
  Slot* slot = channel.SlotAt(call.position);
  // A root, or a sender, may finish before the others have come.
  if (slot == nullptr || channel.type != Channel::Type::kCollective ||
      call.call.spec->signature.root)
    return;
  spent_us = std::clamp<Micros>(spent_us, 0, kLongestChargedWait);
  slot->total_us += spent_us;
  if (slot->finished++ == 0 || spent_us < slot->least_us) {
    slot->least_us = spent_us;
    slot->latest = &process;
  }
  const auto members = static_cast<Micros>(channel.tracks.size());
  if (slot->finished == members && members > 1) {
    slot->latest->kept_waiting_us += (slot->total_us - members * slot->least_us) / (members - 1);
  }
}

// Hosts run ahead of streams, so a call may finish long after all members have made it.
bool IsDoneWith(const Channel& channel, uint64_t reached) {
  if (channel.first_slot + kSettledSlotsKept >= reached) return false;
  const Slot& slot = channel.slots.front();
  return channel.type != Channel::Type::kCollective || slot.finished == channel.tracks.size() ||
         !slot.first || slot.first->signature.root ||
         channel.first_slot + kUnfinishedSlotsKept < reached;
}

bool KeyDiffers(const Channel& channel, uint64_t position, const Label& key) {
  return std::ranges::any_of(channel.tracks, [&](const Track& track) {
    const Call* call = track.At(position);
    const Label* theirs = call == nullptr ? nullptr : call->spec->KeyFrom(key.source);
    return theirs != nullptr && theirs->text != key.text;
  });
}

void CompareKeys(Attempt& attempt, Channel& channel, uint64_t position, const Slot& slot,
                 Micros now) {
  // A gap may have taken a member's call since it came, and a key that is gone agrees with nothing.
  const auto is_kept = [&](const Track& track) { return track.At(position) != nullptr; };
  if (!slot.uniform && !std::ranges::all_of(channel.tracks, is_kept)) return;
  for (const uint32_t index : slot.first->keys) {
    const Label& key = slot.first->labels[index];
    if (channel.key_sources.size() >= kMaxKeySources && !channel.key_sources.contains(key.source)) {
      continue;
    }
    KeySource& source = channel.key_sources[key.source];
    const bool differs = !slot.uniform && KeyDiffers(channel, position, key);
    if (differs && !source.differed_last) ++source.disagreements;
    source.differed_last = differs;
    if (source.differs_at) continue;
    if (source.agreed_calls == 0) source.first_key = *key.text;
    if (*key.text == source.first_key) ++source.rounds_begun;
    if (differs) {
      source.differs_at = position;
      source.differs_since = now;
      attempt.differing_keys.emplace_back(&channel, key.source);
    } else {
      ++source.agreed_calls;
      source.has_varied |= *key.text != source.first_key;
    }
  }
}

}  // namespace

Track& CollectiveTrack(Seat& seat, Channel::Type type) {
  return ChannelOf(*seat.group, type, 0, 0, 0).tracks[seat.rank];
}

Track& PairTrack(Seat& seat, bool sends, Rank peer, int32_t tag) {
  Channel& channel = ChannelOf(*seat.group, Channel::Type::kPair, sends ? seat.rank : peer,
                               sends ? peer : seat.rank, tag);
  return channel.tracks[sends ? Channel::kSender : Channel::kReceiver];
}

void Prefetch(const Process& process) {
  constexpr size_t kMostSeats = 16;
  constexpr size_t kMostTracks = 8;
  constexpr size_t kCallsPerTrack = 12;
  if (process.seats.size() > kMostSeats) return;
  const auto for_each_track = [&](auto load) {
    for (const Seat* seat : process.seats) {
      for (size_t i = 0; i < std::min(seat->tracks.size(), kMostTracks); ++i)
        load(*seat->tracks[i]);
    }
  };
  PrefetchBytes(&process, sizeof process);
  for (const Seat* seat : process.seats) PrefetchBytes(seat, sizeof *seat);
  process.recent.Prefetch(3 * kCallsPerTrack);
  for_each_track([](const Track& track) { PrefetchBytes(&track, sizeof track); });
  for_each_track([](const Track& track) {
    PrefetchBytes(track.channel, sizeof(Channel));
    if (track.leap_watch) PrefetchBytes(track.leap_watch.get(), sizeof(LeapWatch));
    track.kept.Prefetch(kCallsPerTrack);
  });
  for_each_track([](const Track& track) { track.channel->slots.Prefetch(kCallsPerTrack / 2); });
}

void MoveTo(Track& track, uint64_t position) {
  if (position < track.next) track.channel->unchecked = true;
  if (!track.IsKnown() || position != track.next) track.unseen_before = position;
  track.next = position;
  track.gaps_before = track.seat->process->gaps;
  track.channel->furthest = std::max(track.channel->furthest, position);
  MarkUnsettled(*track.seat->process->attempt, *track.channel);
}

void Enter(Track& track, const EnteredCall& entered, Micros now) {
  Seat& seat = *track.seat;
  Process& process = *seat.process;
  Attempt& attempt = *process.attempt;
  Channel& channel = *track.channel;
  const uint64_t position = track.next++;
  const uint64_t launch =
      entered.launched_with_previous ? process.last_launch.launch : entered.sequence;
  channel.furthest = std::max(channel.furthest, track.next);
  MarkUnsettled(attempt, channel);

  Keep(track, position, entered.call, attempt);
  if (Slot* slot = SlotFor(channel, position, attempt)) {
    // After a gap, the launch that this call continues is not known.
    const bool launch_known = track.At(position - 1) != nullptr || position == 0;
    const bool continues = launch_known ? track.last_launch == launch : slot->continues_launch;
    Match(track, position, *slot, entered.call, continues, now);
    if (entered.stream != 0) WatchOrder(track, position, *slot, entered, now);
  }
  if (!entered.call.spec->counters.empty()) {
    if (!track.leap_watch) track.leap_watch = std::make_unique<LeapWatch>();
    track.leap_watch->See(position, entered.call);
  }

  track.gaps_before = process.gaps;
  track.last_launch = launch;
  track.stream =
      track.stream == 0 || track.stream == entered.stream ? entered.stream : Track::kSeveralStreams;
  seat.threads |= ThreadBit(entered.thread);
  process.threads |= ThreadBit(entered.thread);
  process.last_launch = {launch, entered.thread, entered.stream != 0 ? &channel : nullptr,
                         position};
  process.stacks.clear();
  if (process.recent.size() >= std::min(kMaxRecentCalls, attempt.window))
    process.recent.pop_front();
  process.recent.emplace_back(entered.call.spec, &track, entered.sequence);
  if (!entered.observed) track.unobserved_before = position + 1;
  if (!entered.call.spec->signature.captured) {
    MakeRoomForPending(process);
    process.pending.emplace_back(entered.sequence, launch, &track, position, entered.call,
                                 entered.time_us, entered.stream, entered.observed);
  }
}

void Finish(Process& process, uint64_t sequence, Micros time_us) {
  const auto call = FindPending(process, sequence);
  if (call == process.pending.end()) return;
  Seat& seat = *call->track->seat;
  ChargeLatest(process, *call, time_us - std::max(call->entered_us, seat.progress_us));
  seat.progress_us = std::max(seat.progress_us, time_us);
  const Micros entered_us = call->entered_us;
  process.pending.erase(call);
  if (!process.failure_seen_at) return;

  // A call made after a failure has succeeded, so the job handled that failure.
  const auto was_handled = [&](const auto& wait) {
    return wait.failed_us && *wait.failed_us < entered_us;
  };
  if (process.pending.erase_if(was_handled) + std::erase_if(process.joins, was_handled) > 0) {
    process.failure_seen_at.reset();
  }
}

Window<PendingCall>::iterator FindPending(Process& process, uint64_t sequence) {
  Window<PendingCall>& pending = process.pending;
  if (pending.empty() || pending.front().sequence == sequence) return pending.begin();
  const auto found = std::ranges::lower_bound(pending, sequence, {}, &PendingCall::sequence);
  return found != pending.end() && found->sequence == sequence ? found : pending.end();
}

std::optional<std::pair<Rank, Rank>> FindUnequalCounts(const Track& a, const Track& b,
                                                       uint64_t position) {
  const size_t size = a.channel->tracks.size();
  const auto is_ragged = [&](const Call* call) {
    return call != nullptr && call->spec->send_counts.size() == size &&
           call->spec->receive_counts.size() == size;
  };
  if (!is_ragged(a.At(position)) || !is_ragged(b.At(position))) return std::nullopt;
  const CallSpec& first = *a.At(position)->spec;
  const CallSpec& second = *b.At(position)->spec;
  if (first.send_counts[b.seat->rank] != second.receive_counts[a.seat->rank])
    return {{a.seat->rank, b.seat->rank}};
  if (second.send_counts[a.seat->rank] != first.receive_counts[b.seat->rank])
    return {{b.seat->rank, a.seat->rank}};
  return std::nullopt;
}

void Settle(Attempt& attempt, Micros now) {
  for (Channel* channel : attempt.unsettled) {
    channel->unsettled = false;
    const uint64_t reached = std::ranges::min_element(channel->tracks, {}, &Track::next)->next;
    if (channel->type == Channel::Type::kCollective) {
      const uint64_t end =
          std::min({reached, channel->first_slot + channel->slots.size(),
                    channel->divergence ? channel->divergence->position : reached});
      for (uint64_t at = std::max(channel->settled, channel->first_slot); at < end; ++at) {
        const Slot& slot = *channel->SlotAt(at);
        if (slot.arrivals == channel->tracks.size()) CompareKeys(attempt, *channel, at, slot, now);
      }
    }
    channel->settled = reached;
    for (; !channel->slots.empty() && IsDoneWith(*channel, reached); ++channel->first_slot) {
      channel->slots.pop_front();
    }
  }
  attempt.unsettled.clear();
}

}  // namespace lockstep
