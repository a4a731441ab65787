#include "collector/checks/alignment/blame.h"

#include <algorithm>
#include <map>

#include "collector/checks/alignment/circumstances.h"

namespace lockstep {
namespace {

// Sides and disputes beyond these are folded into the last: a report could not show them anyway.
constexpr size_t kMaxSides = 64;
constexpr size_t kMaxDisputes = 6;
constexpr size_t kMaxColumns = 4;
constexpr size_t kMaxEditedCallsKept = 32;
constexpr uint64_t kCallsCompared = 32;
constexpr uint64_t kRowsBefore = 2;
constexpr uint64_t kRowsAtEachEnd = 3;

using Sequences = std::vector<const Sequence*>;

Side SideOf(const Sequences& sequences, uint64_t position) {
  Ranks ranks;
  for (const Sequence* sequence : sequences) ranks.push_back(sequence->member->global);
  // The one that shows the most of what came before and after.
  const auto most = std::ranges::max_element(sequences, {}, [&](const Sequence* sequence) {
    return std::pair(std::min(position - sequence->first_kept(), kCallsCompared),
                     sequence->end_kept());
  });
  return {Sorted(std::move(ranks)), *most};
}

std::vector<Sequences> SortIntoSides(const Channel& channel, uint64_t position,
                                     const SameSide& same_side) {
  std::vector<Sequences> sides;
  for (const Sequence& sequence : channel.sequences) {
    const Call* call = sequence.At(position);
    if (call == nullptr) continue;
    auto side = std::ranges::find_if(sides, [&](const Sequences& other) {
      return same_side(*call->spec, *other.front()->At(position)->spec);
    });
    if (side == sides.end())
      side = sides.size() < kMaxSides ? sides.emplace(sides.end()) : sides.end() - 1;
    side->push_back(&sequence);
  }
  std::ranges::stable_sort(sides, std::greater{}, [](const auto& side) { return side.size(); });
  return sides;
}

// Ranks that are in one place now may have got there differently, each lacking another key.
std::vector<Sequences> SplitByHistory(const Sequences& side, uint64_t position) {
  std::vector<Sequences> parts;
  std::map<uint64_t, size_t> index_of;
  for (const Sequence* sequence : side) {
    uint64_t history = 0;
    for (uint64_t at = position - std::min(position, kCallsCompared); at <= position; ++at) {
      const Call* call = sequence->At(at);
      history = Mix(history, call == nullptr ? 0 : reinterpret_cast<uintptr_t>(call->spec.get()));
    }
    const size_t fresh = std::min(parts.size(), kMaxDisputes - 1);
    const size_t index = index_of.try_emplace(history, fresh).first->second;
    if (index == parts.size()) parts.emplace_back();
    parts[index].push_back(sequence);
  }
  return parts;
}

// Moves the side that is in the right to the front. False if the evidence cannot choose.
bool ChooseReference(std::vector<Sequences>& sides, uint64_t position) {
  std::vector<const Sequence*> tied;
  for (const Sequences& side : sides) {
    if (side.size() == sides.front().size() && tied.size() < kMaxDisputes)
      tied.push_back(SideOf(side, position).sequence);
  }
  for (size_t right = 0; right < tied.size(); ++right) {
    const auto loses = [&](const Sequence* other) {
      return other == tied[right] || FaultyInCollective(*other, *tied[right], position) == other;
    };
    if (std::ranges::all_of(tied, loses)) {
      std::rotate(sides.begin(), sides.begin() + right, sides.begin() + right + 1);
      return true;
    }
  }
  return false;
}

uint64_t CountAlikeBefore(const Sequence& reference, const Edit& edit) {
  if (edit.type != Edit::Type::kSkipped || edit.iteration) return 0;
  uint64_t alike = 0;
  for (const Call* call = nullptr; (call = reference.At(edit.start - alike - 1)) != nullptr &&
                                   call->spec == edit.calls.back().spec;) {
    ++alike;
  }
  return alike;
}

std::optional<Decision> DecisionOn(const CallRef& call, const Side& maker, const Side& other,
                                   uint64_t position, const When& when) {
  const Sequence& made = *maker.sequence;
  const Sequence& lacking = *other.sequence;
  return FindDecision({call,
                       maker.ranks,
                       made.At(position - 1),
                       lacking.At(position),
                       lacking.At(position - 1),
                       {made, position, true},
                       {lacking, position, false}},
                      when);
}

// For a call that was skipped or added.
void DescribeOneSided(const Side& maker, const Side& other, Dispute& dispute) {
  const Sequence& made = *maker.sequence;
  const Sequence& lacking = *other.sequence;
  const CallRef& call = dispute.edited.front();
  dispute.when = dispute.iteration ? WhenOf(*dispute.iteration, made, lacking)
                                   : WhenOf(call.call, made, lacking, dispute.start);
  if (made.At(dispute.start) == nullptr) return;
  if (const auto forward = FindForwardExchange(made, dispute.start);
      forward && !dispute.iteration) {
    if (dispute.edit == Edit::Type::kSkipped) dispute.forward = CallRef::At(lacking, *forward);
    return;
  }
  dispute.decision = DecisionOn(call, maker, other, dispute.start, dispute.when);
}

void DescribeLists(const Side& reference, const Side& suspect, Dispute& dispute) {
  const auto& [theirs, own] = dispute.at_position;
  if (theirs && own) dispute.lists = CompareLists(theirs->spec(), own->spec());
  if (!dispute.lists) return;
  const ListDifference& lists = *dispute.lists;
  if (lists.only_suspects.size() + lists.only_references.size() != 1) return;
  const bool is_extra = lists.only_references.empty();
  const Side& maker = is_extra ? suspect : reference;
  const Side& other = is_extra ? reference : suspect;
  dispute.decision =
      FindDecisionOfKey({.call = is_extra ? *own : *theirs,
                         .makers = maker.ranks,
                         .maker = {*maker.sequence, dispute.position, true},
                         .other = {*other.sequence, dispute.position, false}},
                        (is_extra ? lists.only_suspects : lists.only_references).front());
}

Dispute DisputeOf(const Side& reference, const Side& suspect, uint64_t position, bool decided) {
  const Sequence& theirs = *reference.sequence;
  const Sequence& own = *suspect.sequence;
  const bool threads_race = ThreadsRace(theirs, own, position);
  // Equal calls whose tensors hold other things are one call of the program.
  const Call* call = own.At(position);
  const CallSpec& expected = *theirs.At(position)->spec;
  const bool is_one_call = call != nullptr && call->spec->site->path == expected.site->path &&
                           CompareLists(expected, *call->spec);
  Edit edit = threads_race || is_one_call ? Edit{Edit::Type::kDifferent, position}
                                          : Align(theirs, own, position);
  uint64_t alike_before = CountAlikeBefore(theirs, edit);
  if (PlaceByCounters(theirs, own, alike_before, edit)) alike_before = 0;
  const auto calls_at = [&](uint64_t at) {
    return Dispute::Calls{CallRef::At(theirs, at), CallRef::At(own, at)};
  };
  Dispute dispute{
      reference.ranks,      suspect.ranks,      decided,          edit.type, edit.start, position,
      calls_at(edit.start), calls_at(position), edit.calls.size()};
  dispute.iteration = edit.iteration;
  dispute.alike_before = alike_before;
  dispute.threads_race = threads_race;
  const bool is_extra = edit.type == Edit::Type::kExtra;
  for (size_t i = 0; i < std::min(edit.calls.size(), kMaxEditedCallsKept); ++i)
    dispute.edited.emplace_back(edit.calls[i], is_extra ? own : theirs);
  if (is_extra || edit.type == Edit::Type::kSkipped) {
    DescribeOneSided(is_extra ? suspect : reference, is_extra ? reference : suspect, dispute);
  } else if (const Call* first = theirs.At(edit.start)) {
    dispute.when = WhenOf(*first, theirs, own, edit.start + 1);
    if (edit.type == Edit::Type::kDifferent) DescribeLists(reference, suspect, dispute);
  }
  return dispute;
}

// `sides` has the reference, and then one for each dispute.
UnequalCalls Tabulate(std::vector<Dispute> disputes, std::vector<Side> sides) {
  sides.resize(std::min(sides.size(), kMaxColumns));
  UnequalCalls table{GroupRef(*sides.front().sequence->channel->group), std::move(disputes)};
  for (const Side& side : sides) table.sides.push_back(side.ranks);
  const Dispute& first = table.disputes.front();
  const uint64_t last = first.edit == Edit::Type::kSwapped
                            ? std::max(first.position, first.start + first.edited_count - 1)
                            : first.position;
  for (uint64_t at = first.start - std::min(first.start, kRowsBefore); at <= last; ++at) {
    if (at >= first.start + kRowsAtEachEnd && at + kRowsAtEachEnd < last)
      at = last - kRowsAtEachEnd + 1;
    if (sides.front().sequence->At(at) == nullptr) continue;
    UnequalCalls::Row& row = table.rows.emplace_back(UnequalCalls::Row{at});
    for (const Side& side : sides) row.calls.push_back(CallRef::At(*side.sequence, at));
  }
  return table;
}

UnequalCalls CompareAll(const std::vector<Sequences>& sides, uint64_t position, bool decided) {
  struct Found {
    Dispute dispute;
    const Sequence* sequence;
    uint64_t mistake;
  };
  const Side reference = SideOf(sides.front(), position);
  std::vector<Found> found;
  for (size_t i = 1; i < std::min(sides.size(), kMaxDisputes); ++i) {
    for (const Sequences& part : SplitByHistory(sides[i], position)) {
      const Side suspect = SideOf(part, position);
      Dispute dispute = DisputeOf(reference, suspect, position, decided);
      const uint64_t mistake = MistakeOf(dispute);
      const auto same = std::ranges::find(found, mistake, &Found::mistake);
      if (same == found.end()) {
        found.push_back({std::move(dispute), suspect.sequence, mistake});
      } else {
        same->dispute.suspect = United(same->dispute.suspect, suspect.ranks);
      }
    }
  }
  std::ranges::stable_sort(found, {}, [](const Found& each) { return each.dispute.start; });
  std::vector<Dispute> disputes;
  std::vector<Side> columns{reference};
  for (size_t i = 0; i < std::min(found.size(), kMaxDisputes); ++i) {
    columns.push_back({found[i].dispute.suspect, found[i].sequence});
    disputes.push_back(std::move(found[i].dispute));
  }
  return Tabulate(std::move(disputes), std::move(columns));
}

}  // namespace

uint64_t MistakeOf(const Dispute& dispute) {
  uint64_t hash = Mix(static_cast<uint64_t>(dispute.edit), dispute.edited_count);
  const auto add = [&](const CallRef& call) {
    hash = Mix(Mix(hash, call.site().CitedLine()), call.spec().shown());
    if (call.key != nullptr) hash = Mix(hash, *call.key->text);
  };
  std::ranges::for_each(dispute.edited, add);
  if (dispute.iteration) hash = Mix(hash, dispute.iteration->first_missed);
  if (dispute.edit == Edit::Type::kSkipped || dispute.edit == Edit::Type::kExtra) return hash;
  const CallRef& own =
      *(dispute.edit == Edit::Type::kSwapped ? dispute.at_start : dispute.at_position).suspect;
  add(own);
  return Mix(hash, own.spec().signature_hash);
}

Kind UnequalCalls::kind() const {
  if (disputes.front().threads_race) return Kind::kReordered;
  switch (disputes.front().edit) {
    case Edit::Type::kSkipped:
      return Kind::kSkipped;
    case Edit::Type::kExtra:
      return Kind::kExtra;
    case Edit::Type::kSwapped:
      return Kind::kReordered;
    default:
      return Kind::kMismatch;
  }
}

UnequalCalls CompareSides(const Side& reference, const Side& suspect, uint64_t position) {
  return Tabulate({DisputeOf(reference, suspect, position, true)}, {reference, suspect});
}

std::optional<Decision> DecisionToLeave(const Side& maker, const Side& other, uint64_t position) {
  const CallRef call = *CallRef::At(*maker.sequence, position);
  return DecisionOn(call, maker, other, position,
                    WhenOf(call.call, *maker.sequence, *other.sequence, position));
}

std::optional<Blame> AssignBlame(const Channel& channel, uint64_t position,
                                 const SameSide& same_side) {
  std::vector<Sequences> sides = SortIntoSides(channel, position, same_side);
  if (sides.size() < 2) return std::nullopt;
  const bool decided = ChooseReference(sides, position);
  Blame blame{.calls = CompareAll(sides, position, decided)};
  for (const Sequences& side : sides) {
    Ranks& ranks = decided && &side == &sides.front() ? blame.waiting : blame.culprits;
    for (const Sequence* sequence : side) ranks.push_back(sequence->member->global);
  }
  blame.awaits_members = blame.culprits.size() + blame.waiting.size() < channel.sequences.size();
  blame.culprits = Sorted(std::move(blame.culprits));
  blame.waiting = Sorted(std::move(blame.waiting));
  return blame;
}

}  // namespace lockstep
