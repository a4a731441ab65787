#include "collector/facts/settling.h"

#include <algorithm>

#include "collector/facts/balances.h"
#include "collector/facts/matching.h"

namespace lockstep {
namespace {

constexpr uint64_t kSettledArrivalsKept = 4;
constexpr uint64_t kUnfinishedArrivalsKept = 256;
constexpr size_t kMaxKeySources = 1024;

const Call* FindOtherKey(const Channel& channel, uint64_t position, const Label& key) {
  for (const Sequence& sequence : channel.sequences) {
    const Call* call = sequence.At(position);
    const Label* theirs = call == nullptr ? nullptr : call->spec->KeyFrom(key.source);
    if (theirs != nullptr && theirs->text != key.text) return call;
  }
  return nullptr;
}

bool AreInAnotherOrder(const Label& a, const Label& b) {
  if (!a.IsList()) return false;
  std::vector<Secret> first = PartsOf(a);
  std::vector<Secret> second = PartsOf(b);
  std::ranges::sort(first);
  std::ranges::sort(second);
  return first == second;
}

void NoteDisagreement(KeySource& source, bool is_on_other_path, bool is_reordered,
                      uint64_t position, Micros now) {
  const bool had_agreed = source.IsTrusted();
  // A string that had only ever had one value, and now has another on another path through the
  // program, more likely says why a branch was taken than what is reduced.
  const bool is_suspect =
      is_reordered ||
      (had_agreed && (!is_on_other_path || (source.has_varied && !source.marks_branches)));
  source.marks_branches |= had_agreed && !is_suspect;
  std::optional<KeySource::Disagreement>& first = is_suspect ? source.suspect : source.harmless;
  if (!first) {
    first = {position, now, had_agreed};
  } else if (!source.differed_last) {
    ++first->runs;
  }
  if (had_agreed) return;
  ++source.private_calls;
  source.agreed_calls = 0;
}

void CompareKeys(Channel& channel, uint64_t position, const Arrivals& arrivals, Micros now) {
  const CallSpec& spec = *arrivals.reference;
  if (spec.keys.empty()) return;
  // A gap may have taken a member's call since it came, and a key that is gone agrees with nothing.
  const auto is_kept = [&](const Sequence& sequence) { return sequence.At(position) != nullptr; };
  if (!arrivals.uniform && std::ranges::count_if(channel.sequences, is_kept) != arrivals.count)
    return;
  for (const uint32_t index : spec.keys) {
    const Label& key = spec.labels[index];
    if (channel.key_sources.size() >= kMaxKeySources && !channel.key_sources.contains(key.source))
      continue;
    KeySource& source = channel.key_sources[key.source];
    if (source.rounds_begun == 0) source.first_key = *key.text;
    if (*key.text == source.first_key && !source.suspect) ++source.rounds_begun;
    const Call* other = arrivals.uniform ? nullptr : FindOtherKey(channel, position, key);
    if (other != nullptr) {
      const bool is_reordered = AreInAnotherOrder(key, *other->spec->KeyFrom(key.source));
      // One site may wrap other models on other ranks.
      if (key.role == Label::Role::kRegisteredNames && !is_reordered) continue;
      NoteDisagreement(source, other->spec->site->path != spec.site->path, is_reordered, position,
                       now);
      channel.has_differing_keys = true;
    } else {
      source.agreed_calls += source.agreed_calls < UINT32_MAX;
      source.has_varied |= *key.text != source.first_key;
    }
    source.differed_last = other != nullptr;
  }
}

// Whether one end of `pair` has a message that the other end's exchange takes up, as NCCL lets it.
bool AnswersExchange(const Channel& pair, const Channel& collectives) {
  const bool sends =
      pair.sequences[Channel::kSender].next > pair.sequences[Channel::kReceiver].next;
  const Sequence& ahead = pair.sequences[sends ? Channel::kSender : Channel::kReceiver];
  const Sequence& behind = pair.sequences[sends ? Channel::kReceiver : Channel::kSender];
  const Sequence& answering = collectives.sequences[ahead.member->rank];
  const uint64_t position = collectives.divergence
                                ? std::min(answering.next, collectives.divergence->position)
                                : answering.next;
  const Call* message = ahead.At(behind.next);
  const Call* exchange = collectives.sequences[behind.member->rank].At(position);
  const Call* own = answering.At(position);
  if (message == nullptr || exchange == nullptr || !exchange->spec->rules.is_exchange ||
      !behind.IsExact() || (own != nullptr && own->spec->rules.is_exchange)) {
    return false;
  }
  const CallSpec& spec = *exchange->spec;
  const std::optional<uint64_t> share =
      sends ? spec.ExpectedFrom(ahead.member->rank) : spec.SentTo(ahead.member->rank);
  return !share || *share * spec.signature.element_bytes == message->spec->signature.bytes();
}

bool MixesExchangesWithMessages(const Channel& channel) {
  if (channel.settled == channel.furthest && !channel.divergence) return false;
  const Group& group = *channel.group;
  if (!group.has_exchanges || !group.backend->runs_exchanges_as_messages || group.stopped)
    return false;
  const Channel& collectives = group.channels.begin()->second;
  if (collectives.type != Channel::Type::kCollective) return false;
  const auto answers = [&](const Channel& pair) {
    return pair.type == Channel::Type::kPair && AnswersExchange(pair, collectives);
  };
  if (&channel != &collectives) return answers(channel);
  const Call* awaited = channel.shared.At(channel.settled);
  const bool may_be =
      channel.divergence || (awaited && awaited->spec && awaited->spec->rules.is_exchange);
  return may_be &&
         std::ranges::any_of(group.channels, [&](auto& entry) { return answers(entry.second); });
}

// Hosts run ahead of streams, so a call may finish long after all members have made it.
bool IsDoneWith(const Channel& channel, uint64_t position) {
  if (position + kSettledArrivalsKept >= channel.settled) return false;
  const Arrivals& arrivals = *channel.arrivals.At(position);
  // A member whose records begin later, as after a restart of the collector, will not finish it.
  return channel.type != Channel::Type::kCollective || arrivals.count < channel.sequences.size() ||
         arrivals.finished == channel.sequences.size() || !arrivals.reference ||
         arrivals.reference->signature.root || position + kUnfinishedArrivalsKept < channel.settled;
}

// No member is behind `settled`, so the search ends at one that is still there.
void FindLaggard(Channel& channel) {
  const std::vector<Sequence>& sequences = channel.sequences;
  for (size_t index = channel.laggard, left = sequences.size();
       --left > 0 && sequences[channel.laggard].next > channel.settled;) {
    if (++index == sequences.size()) index = 0;
    if (sequences[index].next < sequences[channel.laggard].next) channel.laggard = index;
  }
  channel.settled = sequences[channel.laggard].next;
}

void SettleChannel(Attempt& attempt, Channel& channel, Micros now) {
  FindLaggard(channel);
  uint64_t reached = channel.settled;
  size_t reporting = channel.sequences.size();
  // The others must not keep their own calls, or go uncompared, for one that has fallen silent.
  if (channel.furthest - channel.settled > attempt.retention.behind) {
    reached = channel.furthest;
    for (const Sequence& sequence : channel.sequences) {
      if (sequence.next >= reached) continue;
      const Process* process = sequence.member->process;
      if (process != nullptr && process->IsSilent(now)) {
        --reporting;
      } else {
        reached = sequence.next;
      }
    }
  }
  const uint64_t end = std::min({reached, channel.arrivals.end_position(),
                                 channel.divergence ? channel.divergence->position : reached});
  for (uint64_t at = std::max(channel.compared, channel.arrivals.begin_position());
       at < end && channel.type == Channel::Type::kCollective; ++at) {
    const Arrivals& arrivals = *channel.arrivals.At(at);
    // Balances are of no use unless every member has folded its counts.
    if (arrivals.without_counts > 0 && arrivals.without_counts < arrivals.count &&
        arrivals.count == channel.sequences.size())
      AskForCounts(attempt, channel, {at, arrivals.began_at});
    if (arrivals.count >= std::max<size_t>(reporting, 1)) CompareKeys(channel, at, arrivals, now);
  }
  channel.compared = std::max(channel.compared, reached);
  while (!channel.arrivals.empty() && IsDoneWith(channel, channel.arrivals.begin_position()))
    channel.arrivals.DropBefore(channel.arrivals.begin_position() + 1);
}

void SettleAll(Attempt& attempt, std::vector<Channel*>& unsettled, Micros now) {
  for (Channel* channel : unsettled) {
    channel->is_unsettled = false;
    SettleChannel(attempt, *channel, now);
    if (MixesExchangesWithMessages(*channel))
      StopChecking(*channel->group, Unchecked::kMixedWithMessages);
    const bool is_notable = channel->divergence || channel->has_differing_keys ||
                            channel->guard_stop || !channel->hazards.empty() ||
                            !channel->slips.empty();
    if (is_notable && !std::exchange(channel->is_notable, true)) attempt.notable.push_back(channel);
  }
  unsettled.clear();
}

}  // namespace

void Settle(Attempt& attempt, Micros now) {
  SettleAll(attempt, attempt.unsettled, now);
  SettlePairs(attempt, now);
}

void SettlePairs(Attempt& attempt, Micros now) { SettleAll(attempt, attempt.unsettled_pairs, now); }

}  // namespace lockstep
