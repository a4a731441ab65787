#include "collector/checks/divergence.h"

#include <algorithm>
#include <map>

namespace lockstep {
namespace {

Diagnosis ProvedUnequal(Kind kind, std::any evidence, const Channel& channel, uint64_t from) {
  Diagnosis diagnosis(kind, Severity::kError, Grounds::kProved, Layer::kCalls, std::move(evidence));
  diagnosis.id = channel.id;
  diagnosis.began_at = channel.divergence->began_at;
  diagnosis.concerns.groups = {channel.group->serial};
  diagnosis.explains.positions = {{channel.id, from}};
  return diagnosis;
}

// Of two ranks that disagree in a ragged exchange, the one that disagrees with more members.
const Sequence* FaultyInExchange(const Sequence& a, const Sequence& b, uint64_t position) {
  const auto disagreements = [&](const Sequence& sequence) {
    return std::ranges::count_if(sequence.channel->sequences, [&](const Sequence& peer) {
      return FindUnequalCounts(sequence, peer, position).has_value();
    });
  };
  if (disagreements(a) == disagreements(b)) return nullptr;
  return disagreements(a) > disagreements(b) ? &a : &b;
}

std::optional<Diagnosis> ExplainMessage(const Sequence& sender, const Sequence& receiver) {
  const Channel& channel = *sender.channel;
  const uint64_t position = channel.divergence->position;
  const std::optional<CallRef> sent = CallRef::At(sender, position);
  const std::optional<CallRef> received = CallRef::At(receiver, position);
  if (!sent || !received) return std::nullopt;
  UnequalMessage message{GroupRef(*channel.group), position, sender.member->global,
                         receiver.member->global,  *sent,    *received};
  message.when = WhenOf(sent->call, sender, receiver, position + 1);
  const bool is_exchange = channel.type != Channel::Type::kPair;
  if (is_exchange) {
    message.shares = {*sent->spec().SentTo(receiver.member->rank),
                      *received->spec().ExpectedFrom(sender.member->rank)};
  }
  const Ranks both = Sorted({message.sender, message.receiver});
  const Sequence* faulty =
      (is_exchange ? FaultyInExchange : FaultyInPair)(sender, receiver, position);
  Diagnosis diagnosis = ProvedUnequal(Kind::kMismatch, std::move(message), channel, position);
  diagnosis.culprits = faulty != nullptr ? Ranks{faulty->member->global} : both;
  diagnosis.waiting = Without(both, diagnosis.culprits);
  diagnosis.awaits_members =
      is_exchange && (channel.settled <= position || !channel.imbalances.empty());
  return diagnosis;
}

// Replicas that leave out or add one call in one iteration, each in its own group, share one bug.
uint64_t MergeKeyOf(const UnequalCalls& calls) {
  const Dispute& dispute = calls.disputes.front();
  if (calls.disputes.size() > 1 || !dispute.decided || dispute.edited.empty() ||
      dispute.edited.front().site().cited() == nullptr) {
    return 0;
  }
  uint64_t key = MistakeOf(dispute);
  for (const Label& counter : dispute.when.counters) key = Mix(key, counter.number);
  return key;
}

// Of those with the rank at fault, so that it does not depend on whose records came first.
std::optional<std::pair<Rank, Rank>> FirstUnequalPair(const Channel& channel) {
  const auto [sender, receiver] = *channel.divergence->pair;
  const uint64_t position = channel.divergence->position;
  const Sequence* faulty =
      FaultyInExchange(channel.sequences[sender], channel.sequences[receiver], position);
  if (faulty == nullptr) return std::nullopt;
  for (const Sequence& peer : channel.sequences) {
    if (const auto pair = FindUnequalCounts(*faulty, peer, position)) return pair;
  }
  return std::nullopt;
}

std::optional<Diagnosis> ExplainDivergence(const Channel& channel) {
  const Channel::Divergence& divergence = *channel.divergence;
  const std::vector<Sequence>& sequences = channel.sequences;
  if (channel.type == Channel::Type::kPair)
    return ExplainMessage(sequences[Channel::kSender], sequences[Channel::kReceiver]);
  std::optional<Blame> blame =
      AssignBlame(channel, divergence.position, [](const CallSpec& a, const CallSpec& b) {
        return &a == &b || !IsFatal(Compare(a.signature, b.signature));
      });
  if (!blame) {
    if (!divergence.pair) return std::nullopt;
    const auto [sender, receiver] = FirstUnequalPair(channel).value_or(*divergence.pair);
    return ExplainMessage(sequences[sender], sequences[receiver]);
  }
  const Kind kind = blame->calls.kind();
  const uint64_t start = blame->calls.disputes.front().start;
  const uint64_t merge_key = MergeKeyOf(blame->calls);
  Diagnosis diagnosis = ProvedUnequal(kind, std::move(blame->calls), channel, start);
  diagnosis.merges_as = merge_key;
  diagnosis.culprits = std::move(blame->culprits);
  diagnosis.waiting = std::move(blame->waiting);
  diagnosis.awaits_members = blame->awaits_members;
  return diagnosis;
}

// For when the calls around it are gone, so that no side can be chosen.
Diagnosis BareDivergence(const Channel& channel) {
  const Channel::Divergence& divergence = *channel.divergence;
  const Sequence& odd = *divergence.sequence;
  Dispute dispute{.suspect = {odd.member->global},
                  .decided = false,
                  .start = divergence.position,
                  .position = divergence.position};
  for (const Sequence& other : channel.sequences) {
    if (&other != &odd && other.next > divergence.position)
      dispute.reference.push_back(other.member->global);
  }
  dispute.reference = Sorted(std::move(dispute.reference));
  dispute.at_position = {CallRef(RecentCall{divergence.reference, &odd}),
                         CallRef(RecentCall{divergence.spec, &odd})};
  Diagnosis diagnosis =
      ProvedUnequal(Kind::kMismatch, UnequalCalls{GroupRef(*channel.group), {dispute}}, channel,
                    divergence.position);
  diagnosis.culprits = United(dispute.reference, dispute.suspect);
  return diagnosis;
}

// A rank that is on one side of several undecided disputes is what they have in common.
void NarrowToCommonRanks(Diagnoses& found) {
  std::map<Rank, size_t> disputes;
  for (const Diagnosis& diagnosis : found) {
    if (!diagnosis.waiting.empty()) continue;
    for (const Rank rank : diagnosis.culprits) ++disputes[rank];
  }
  for (Diagnosis& diagnosis : found) {
    if (!diagnosis.waiting.empty() || diagnosis.culprits.size() != 2) continue;
    const Rank first = diagnosis.culprits[0];
    const Rank second = diagnosis.culprits[1];
    if (disputes[first] == disputes[second]) continue;
    diagnosis.culprits = {disputes[first] > disputes[second] ? first : second};
    diagnosis.waiting = {disputes[first] > disputes[second] ? second : first};
  }
}

}  // namespace

Diagnoses DivergenceCheck::Run(const CheckInput& input) {
  Diagnoses found;
  for (const Channel* channel : input.attempt.notable) {
    if (!channel->divergence || !channel->IsChecked()) continue;
    const Channel::Divergence& divergence = *channel->divergence;
    uint64_t evidence = channel->counts_heard;
    for (const Sequence& sequence : channel->sequences) {
      evidence += sequence.end_kept();
      // Its stack may hold the values that a condition read.
      if (const Process* process = sequence.member->process)
        evidence += process->exception || !process->stacks.empty();
    }
    Explained& explained = explained_[channel->id];
    if (explained.position != divergence.position) explained = {.position = divergence.position};
    if (std::exchange(explained.evidence, evidence) != evidence) {
      if (auto diagnosis = ExplainDivergence(*channel)) explained.diagnosis = std::move(diagnosis);
    }
    Diagnosis& diagnosis =
        found.emplace_back(explained.diagnosis ? *explained.diagnosis : BareDivergence(*channel));
    for (const Sequence& sequence : channel->sequences) {
      if (sequence.next > divergence.position)
        diagnosis.explains.processes.push_back(sequence.member->process->id);
    }
    if (auto* calls = std::any_cast<UnequalCalls>(&diagnosis.evidence))
      calls->signal = FindRecentSignal(input, *channel);
    diagnosis.order = divergence.seen_at;
    diagnosis.is_held_back =
        diagnosis.awaits_members && !input.HasPassed(divergence.seen_at, thresholds::kWaitForCalls);
  }
  NarrowToCommonRanks(found);
  // A rank that leaves out a stretch of code falls out of step in every group that it uses there.
  constexpr Micros kAfterAllDecided = INT64_MAX / 2;
  for (Diagnosis& diagnosis : found) {
    const bool is_decided = !diagnosis.waiting.empty();
    (is_decided ? diagnosis.follows_blame_of_all : diagnosis.follows_blame_of_any) =
        diagnosis.culprits;
    if (!is_decided || diagnosis.is_held_back) diagnosis.order += kAfterAllDecided;
  }
  return found;
}

}  // namespace lockstep
