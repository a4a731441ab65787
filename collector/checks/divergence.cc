#include "collector/checks/divergence.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "collector/checks/advice.h"
#include "collector/checks/blame.h"
#include "collector/checks/describe.h"
#include "collector/checks/routine.h"
#include "collector/checks/story_text.h"
#include "collector/model/matching.h"
#include "collector/phrases.h"

namespace lockstep {
namespace {

// Members' records arrive a poll apart. Waiting that long spares the user a revision.
constexpr Micros kWaitForMembers = 70 * kMillisecond;

// Of two ranks that disagree, the one that left its habit; or both.
Ranks BlameOneOf(const Track& a, const Track& b, uint64_t position) {
  if (FindLoneLeap(b, a, position)) return {a.seat->global};
  if (FindLoneLeap(a, b, position)) return {b.seat->global};
  const bool same_dtype =
      a.At(position)->spec->signature.dtype == b.At(position)->spec->signature.dtype;
  const Difference aspect = same_dtype ? Difference::kCount : Difference::kDtype;
  const std::optional<bool> a_breaks = BreaksHabitAt(a, position, aspect);
  const std::optional<bool> b_breaks = BreaksHabitAt(b, position, aspect);
  if (a_breaks == true && b_breaks == false) return {a.seat->global};
  if (b_breaks == true && a_breaks == false) return {b.seat->global};
  // Where sizes change with every step, a skipped message shows among the rank's other calls.
  const std::optional<bool> a_left = LeftRoutineBefore(a, position);
  const std::optional<bool> b_left = LeftRoutineBefore(b, position);
  if (a_left && b_left && a_left != b_left) return {(*a_left ? a : b).seat->global};
  return Sorted({a.seat->global, b.seat->global});
}

// Of two ranks that disagree in a ragged exchange, the one that disagrees with more members; or
// both.
Ranks BlameInExchange(const Track& a, const Track& b, uint64_t position) {
  const auto disagreements = [&](const Track& track) {
    return std::ranges::count_if(track.channel->tracks, [&](const Track& peer) {
      return FindUnequalCounts(track, peer, position).has_value();
    });
  };
  if (disagreements(a) == disagreements(b)) return Sorted({a.seat->global, b.seat->global});
  return {(disagreements(a) > disagreements(b) ? a : b).seat->global};
}

std::optional<Finding> ExplainPair(const Track& sender, const Track& receiver, uint64_t position) {
  const Call* sent = sender.At(position);
  const Call* received = receiver.At(position);
  if (sent == nullptr || received == nullptr) return std::nullopt;
  const Rank from = sender.seat->global;
  const Rank to = receiver.seat->global;
  Finding finding{.kind = Kind::kMismatch};
  if (sender.channel->type == Channel::Type::kPair) {
    finding.culprits = BlameOneOf(sender, receiver, position);
    finding.summary = fmt::format("rank {} sent {} at {}, where rank {} expects {} at {}", from,
                                  NameTensor(*sent->spec), Where(*sent), to,
                                  NameTensor(*received->spec), Where(*received));
    finding.details.push_back(fmt::format("This is message {} from rank {} to rank {} in {}.",
                                          position + 1, from, to,
                                          NameGroupInFull(*sender.channel->group)));
    finding.advice = advice::kMessage;
  } else {
    finding.culprits = BlameInExchange(sender, receiver, position);
    finding.awaits_members = sender.channel->settled <= position;
    finding.summary = fmt::format("rank {} sends {} to rank {}, which expects {}, in the {}", from,
                                  Count(sent->spec->send_counts[receiver.seat->rank], "element"),
                                  to, received->spec->receive_counts[sender.seat->rank],
                                  NameCallAt(*sent->spec, sender));
    finding.advice = advice::kRagged;
  }
  for (const Rank rank : Sorted({from, to})) {
    if (std::ranges::count(finding.culprits, rank) == 0) finding.waiting.push_back(rank);
  }
  Cite(finding, {from}, *sent);
  Cite(finding, {to}, *received);
  return finding;
}

// NCCL expands these into sends and receives, which another rank may write out by hand.
bool MayPairWithMessages(const Channel& channel, uint64_t position) {
  const Group& group = *channel.group;
  const bool expands = std::ranges::any_of(channel.tracks, [&](const Track& track) {
    const Call* call = track.At(position);
    if (call == nullptr) return false;
    const std::string& operation = call->spec->signature.operation;
    return operation == "all_to_all" || operation == "gather" || operation == "scatter";
  });
  return group.backend == Backend::kNccl && expands &&
         std::ranges::any_of(group.channels, [](const auto& entry) {
           const Channel& other = entry.second;
           return other.type == Channel::Type::kPair && other.settled != other.furthest;
         });
}

std::optional<Finding> Explain(const Channel& channel) {
  const Channel::Divergence& divergence = *channel.divergence;
  if (channel.type == Channel::Type::kPair) {
    return ExplainPair(channel.tracks[Channel::kSender], channel.tracks[Channel::kReceiver],
                       divergence.position);
  }
  std::optional<Finding> finding =
      Blame(channel, divergence.position, [](const CallSpec& a, const CallSpec& b) {
        return &a == &b || !IsFatal(Compare(a.signature, b.signature));
      });
  if (!finding && divergence.pair) {
    return ExplainPair(channel.tracks[divergence.pair->first],
                       channel.tracks[divergence.pair->second], divergence.position);
  }
  if (finding && MayPairWithMessages(channel, divergence.position)) {
    finding->severity = Severity::kWarning;
  }
  return finding;
}

// A rank that is on one side of several undecided disputes is what they have in common.
void NarrowToCommonRanks(Claims& found) {
  std::map<Rank, size_t> disputes;
  for (const auto& [key, finding] : found) {
    if (!finding.waiting.empty()) continue;
    for (const Rank rank : finding.culprits) ++disputes[rank];
  }
  for (auto& [key, finding] : found) {
    if (!finding.waiting.empty() || finding.culprits.size() != 2) continue;
    const Rank first = finding.culprits[0];
    const Rank second = finding.culprits[1];
    if (disputes[first] == disputes[second]) continue;
    finding.culprits = {disputes[first] > disputes[second] ? first : second};
    finding.waiting = {disputes[first] > disputes[second] ? second : first};
  }
}

}  // namespace

void DivergenceCheck::Run(Round& round) {
  Claims found;
  for (size_t index = 0; index < round.attempt.diverged.size(); ++index) {
    const Channel& channel = *round.attempt.diverged[index];
    if (!channel.IsChecked() || round.broken_groups.contains(channel.group)) continue;
    const Channel::Divergence& divergence = *channel.divergence;
    uint64_t calls_kept = 0;
    for (const Track& track : channel.tracks) calls_kept += track.end_kept();
    Explained& explained = explained_[&channel];
    if (std::exchange(explained.calls_kept, calls_kept) != calls_kept) {
      if (std::optional<Finding> finding = Explain(channel)) explained.finding = std::move(finding);
    }
    if (!explained.finding) continue;
    explained.finding->began_at = divergence.began_at;
    if (explained.finding->severity == Severity::kError) {
      round.drift_began[&channel] = DriftStart(*explained.finding).value_or(divergence.position);
      for (const Track& track : channel.tracks) {
        if (track.next > divergence.position) round.caught.insert(track.seat->process);
      }
    }
    if (!explained.finding->awaits_members ||
        round.HasPassed(divergence.seen_at, kWaitForMembers)) {
      found.emplace_back(fmt::format("divergence {}", index), *explained.finding);
    }
  }

  NarrowToCommonRanks(found);
  // A rank that leaves out a stretch of code falls out of step in every group that it uses there.
  std::ranges::stable_sort(found, {},
                           [](const auto& claim) { return claim.second.waiting.empty(); });
  for (auto& [key, finding] : found) {
    const auto is_blamed = [&](Rank rank) { return round.blamed.contains(rank); };
    const bool follows = finding.waiting.empty() ? std::ranges::any_of(finding.culprits, is_blamed)
                                                 : std::ranges::all_of(finding.culprits, is_blamed);
    if (!follows) round.Claim(std::move(key), std::move(finding));
  }
}

}  // namespace lockstep
