#include "collector/facts/matching.h"

#include <algorithm>

namespace lockstep {
namespace {

constexpr size_t kMessagesKept = 32;
constexpr size_t kMaxHazardsPerChannel = 32;
constexpr size_t kSlipsKept = 64;
constexpr uint64_t kCallsBetweenSwapsKept = 8;

// The oldest position that a check may still want, if members have got to `reached`.
uint64_t OldestNeeded(const Channel& channel, uint64_t reached, const Retention& retention) {
  const size_t behind = channel.type == Channel::Type::kPair
                            ? std::min(kMessagesKept, retention.behind / 4)
                            : retention.behind;
  if (channel.divergence) reached = std::min(reached, channel.divergence->position);
  if (!channel.imbalances.empty()) reached = std::min(reached, channel.imbalances.front().position);
  return reached - std::min<uint64_t>(reached, behind);
}

// False if the position is too far behind the other members.
bool MakeRoom(Channel& channel, uint64_t position, const Filing& filing,
              const Retention& retention) {
  if (!channel.shared.empty() && position < channel.shared.begin_position()) {
    return !filing.is_out_of_reach && position >= channel.routine.skipped_until &&
           channel.shared.end_position() - position <= retention.ahead;
  }
  if (position < channel.shared.end_position()) return true;
  if (filing.is_out_of_reach) {
    channel.shared.Clear();
    channel.arrivals.Clear();
    for (Sequence& sequence : channel.sequences) sequence.kept_from = sequence.kept_until;
  }
  const uint64_t oldest_possible = position - std::min<uint64_t>(position, retention.ahead);
  channel.shared.DropBefore(
      std::max(oldest_possible, OldestNeeded(channel, channel.settled, retention)));
  channel.arrivals.DropBefore(oldest_possible);
  return true;
}

void Keep(Sequence& sequence, uint64_t position, const Call& call, const Retention& retention) {
  Channel& channel = *sequence.channel;
  if (sequence.kept_until != position) {
    sequence.own.clear();
    sequence.kept_from = position;
  }
  sequence.kept_until = position + 1;
  Call& shared = channel.shared.Reach(position);
  if (!shared.spec) shared = call;
  if (shared == call) return;
  sequence.own.emplace_back(position, call);
  const uint64_t oldest_needed = OldestNeeded(channel, channel.compared, retention);
  while (!sequence.own.empty() &&
         (sequence.own.front().position < oldest_needed || sequence.own.size() > retention.ahead)) {
    sequence.kept_from = sequence.own.front().position + 1;
    sequence.own.pop_front();
  }
}

void Diverge(Channel& channel, Channel::Divergence divergence) {
  if (!channel.divergence || divergence.position < channel.divergence->position)
    channel.divergence = std::move(divergence);
}

Difference CompareOn(const Sequence& sequence, const CallSpec& spec, const CallSpec& reference) {
  const Channel& channel = *sequence.channel;
  if (channel.type != Channel::Type::kPair) {
    return spec.signature_hash == reference.signature_hash
               ? Difference::kNone
               : Compare(spec.signature, reference.signature);
  }
  const bool sends = &sequence == &channel.sequences[Channel::kSender];
  return CompareMessage((sends ? spec : reference).signature, (sends ? reference : spec).signature,
                        *channel.group->backend);
}

// Whether the message leaves the end of its buffer as the previous ones filled it.
bool FallsShort(const Channel& pair, uint64_t position) {
  const Call* sent = pair.sequences[Channel::kSender].At(position);
  const Call* received = pair.sequences[Channel::kReceiver].At(position);
  if (sent == nullptr || received == nullptr) return false;
  const Signature& buffer = received->spec->signature;
  const Signature& message = sent->spec->signature;
  if (!message.count || message.count >= buffer.count || message.dtype != buffer.dtype)
    return false;
  for (uint64_t back = 1; back <= thresholds::kFullMessagesToTrust; ++back) {
    for (const Sequence& end : pair.sequences) {
      const Call* earlier = end.At(position - back);
      if (earlier == nullptr || earlier->spec->signature.count != buffer.count ||
          earlier->spec->site->path != end.At(position)->spec->site->path) {
        return false;
      }
    }
  }
  return true;
}

void Match(const Sequence& sequence, uint64_t position, Arrivals& arrivals, const Call& call,
           bool continues_launch, Micros now) {
  Channel& channel = *sequence.channel;
  const auto diverge = [&](std::optional<std::pair<Rank, Rank>> pair) {
    Diverge(channel,
            {position, arrivals.began_at, now, pair, &sequence, call.spec, arrivals.reference});
  };
  const auto add_hazard = [&](Hazard::Type type) {
    AddHazard(channel, {type, &sequence, position, call, arrivals.reference, now});
  };
  if (arrivals.count++ == 0) {
    arrivals.reference = call.spec;
    arrivals.began_at = now;
    arrivals.continues_launch = continues_launch;
    if (call.spec->is_unawaited) add_hazard(Hazard::Type::kUnawaited);
    if (call.spec->rules.is_exchange) channel.group->has_exchanges = true;
  } else if (channel.type == Channel::Type::kPair && call.spec->is_plain &&
             arrivals.reference->message_hash == call.spec->message_hash) {
    arrivals.uniform = false;
  } else if (arrivals.reference != call.spec) {
    arrivals.uniform = false;
    const Difference difference = CompareOn(sequence, *call.spec, *arrivals.reference);
    if (IsFatal(difference)) return diverge(std::nullopt);
    if (difference == Difference::kDtypeOfEqualBytes) add_hazard(Hazard::Type::kDtypeOfEqualBytes);
    if (channel.type == Channel::Type::kPair && FallsShort(channel, position)) {
      const Sequence& sender = channel.sequences[Channel::kSender];
      AddHazard(channel, {Hazard::Type::kShortMessage, &sender, position, *sender.At(position),
                          channel.sequences[Channel::kReceiver].At(position)->spec, now});
    }
    // Or two members that differ could both agree with a first one that says too little.
    if (call.spec->known_arguments > arrivals.reference->known_arguments)
      arrivals.reference = call.spec;
  }
  if (channel.type != Channel::Type::kCollective) return;
  if (continues_launch != arrivals.continues_launch) add_hazard(Hazard::Type::kLaunchBoundary);
  if (call.spec->send_counts.empty() &&
      (arrivals.uniform || !call.spec->rules.is_exchange || call.spec->counts_are_folded)) {
    return;
  }
  for (const Sequence& peer : channel.sequences) {
    if (const auto pair = FindUnequalCounts(sequence, peer, position)) return diverge(pair);
  }
}

// Whether this call and the one before are those of the first member to arrive, in the other order.
bool SwapsLines(const Sequence& sequence, uint64_t position, const Call& call) {
  const auto line = [](const Call* made) {
    return made != nullptr && made->spec ? made->spec->site->cited() : nullptr;
  };
  const PositionWindow<Call>& shared = sequence.channel->shared;
  const Frame* theirs = line(shared.At(position));
  return theirs != line(&call) && theirs != nullptr && line(&call) != nullptr &&
         line(shared.At(position - 1)) == line(&call) && line(sequence.At(position - 1)) == theirs;
}

}  // namespace

Arrivals* File(Sequence& sequence, const Call& call, const Filing& filing,
               const Retention& retention) {
  Channel& channel = *sequence.channel;
  const uint64_t position = sequence.next++;
  const uint64_t previous_launch = std::exchange(sequence.last_launch, filing.launch);
  channel.furthest = std::max(channel.furthest, sequence.next);
  if (channel.divergence &&
      position > channel.divergence->position + thresholds::kCallsPastDivergence) {
    return nullptr;
  }
  if (!MakeRoom(channel, position, filing, retention)) {
    ++channel.group->uncompared_calls[Unchecked::kTooFarApart];
    return nullptr;
  }
  if (call.spec->signature.operation.empty())
    ++channel.group->uncompared_calls[Unchecked::kUnknownOperation];
  // After a gap, the launch that this call continues is not known.
  const bool launch_is_known = sequence.kept_until == position;
  Keep(sequence, position, call, retention);
  Arrivals& arrivals = channel.arrivals.Reach(position);
  Match(sequence, position, arrivals, call,
        launch_is_known ? previous_launch == filing.launch : arrivals.continues_launch, filing.now);
  if (!arrivals.uniform && channel.type == Channel::Type::kCollective &&
      SwapsLines(sequence, position, call))
    AddSlip(channel, {Slip::Type::kSwappedLines, position, filing.now});
  return &arrivals;
}

void FileCounts(Sequence& sequence, uint64_t position, const Interned<CallSpec>& spec, Micros now) {
  Channel& channel = *sequence.channel;
  const auto imbalance =
      std::ranges::find(channel.imbalances, position, &Channel::Imbalance::position);
  if (imbalance == channel.imbalances.end()) return;
  const Call call{spec, sequence.At(position)->counters};
  Window<Sequence::OwnCall>& own = sequence.own;
  own.erase_if([&](const Sequence::OwnCall& known) { return known.position == position; });
  const auto place = std::ranges::lower_bound(own, position, {}, &Sequence::OwnCall::position);
  own.emplace_back(position, call);
  std::rotate(place, own.end() - 1, own.end());
  ++channel.counts_heard;

  bool lacks_counts = false;
  for (const Sequence& peer : channel.sequences) {
    const Call* theirs = peer.At(position);
    lacks_counts |= theirs == nullptr || theirs->spec->counts_are_folded;
    if (const auto pair = FindUnequalCounts(sequence, peer, position))
      Diverge(channel, {position, imbalance->began_at, now, pair, &sequence, spec, theirs->spec});
  }
  if (!lacks_counts) channel.imbalances.erase(imbalance);
}

void Withdraw(Sequence& sequence, Micros now) {
  Channel& channel = *sequence.channel;
  const uint64_t position = --sequence.next;
  sequence.kept_until = std::min(sequence.kept_until, position);
  if (!sequence.own.empty() && sequence.own.back().position == position) sequence.own.pop_back();
  channel.furthest = std::ranges::max_element(channel.sequences, {}, &Sequence::next)->next;
  channel.settled = std::min(channel.settled, position);
  channel.compared = std::min(channel.compared, position);
  std::erase_if(channel.hazards, [&](const Hazard& hazard) { return hazard.position == position; });

  // The other members' calls are compared again, and so are those that a divergence here hid.
  const bool had_diverged = channel.divergence && channel.divergence->position == position;
  if (had_diverged) channel.divergence.reset();
  const uint64_t last = position + (had_diverged ? thresholds::kCallsPastDivergence : 0);
  for (uint64_t at = position; at <= last && channel.arrivals.At(at) != nullptr; ++at) {
    Arrivals& arrivals = *channel.arrivals.At(at);
    const bool continues_launch = std::exchange(arrivals, {}).continues_launch;
    for (const Sequence& other : channel.sequences) {
      if (const Call* call = other.At(at)) Match(other, at, arrivals, *call, continues_launch, now);
    }
  }
}

void AddSlip(Channel& channel, Slip slip) {
  // Ranks that take turns in two branches swap lines all the time, and would push out the rest.
  const uint64_t reach = slip.type == Slip::Type::kSwappedLines ? kCallsBetweenSwapsKept : 0;
  const auto covers = [&](const Slip& known) {
    return known.type == slip.type && slip.position - known.position <= reach;
  };
  if (channel.type != Channel::Type::kCollective ||
      std::any_of(channel.slips.rbegin(), channel.slips.rend(), covers)) {
    return;
  }
  if (channel.slips.size() == kSlipsKept) channel.slips.erase(channel.slips.begin());
  channel.slips.push_back(slip);
}

void AddHazard(Channel& channel, Hazard hazard) {
  const auto known = std::ranges::find_if(channel.hazards, [&](const Hazard& other) {
    return other.type == hazard.type && other.call.spec->site->path == hazard.call.spec->site->path;
  });
  if (known != channel.hazards.end()) {
    ++known->count;
  } else if (channel.hazards.size() < kMaxHazardsPerChannel) {
    channel.hazards.push_back(std::move(hazard));
  }
}

void StopChecking(Channel& channel, Unchecked reason) {
  if (channel.stopped) return;
  channel.stopped = reason;
  channel.stopped_at = channel.divergence ? std::min(channel.settled, channel.divergence->position)
                                          : channel.settled;
}

void StopChecking(Group& group, Unchecked reason) {
  if (group.stopped) return;
  group.stopped = reason;
  for (auto& [key, channel] : group.channels) StopChecking(channel, reason);
}

}  // namespace lockstep
