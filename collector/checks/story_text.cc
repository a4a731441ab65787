#include "collector/checks/story_text.h"

#include <fmt/format.h>

#include <algorithm>

#include "collector/checks/advice.h"
#include "collector/checks/describe.h"
#include "collector/phrases.h"

namespace lockstep {
namespace {

constexpr size_t kMaxKeysNamed = 4;
constexpr size_t kMaxColumns = 4;
constexpr uint64_t kRowsBefore = 2;
constexpr uint64_t kRowsAtEachEnd = 3;

const Call* CallOf(const Side& side, uint64_t position) { return side.track->At(position); }

// The string labels of one variable that the two calls disagree on, if they do.
std::optional<std::pair<const Label*, const Label*>> DifferingKeys(const Call* a, const Call* b) {
  if (a == nullptr || b == nullptr) return std::nullopt;
  for (const uint32_t index : a->spec->keys) {
    const Label& mine = a->spec->labels[index];
    const Label* theirs = b->spec->KeyFrom(mine.source);
    if (theirs != nullptr && theirs->text != mine.text) return {{&mine, theirs}};
  }
  return std::nullopt;
}

// The first call, or the one that it prepares: some frameworks put a barrier before a reduction.
const CallSpec& LeadingCall(const std::vector<Call>& calls, const Track& track) {
  const CallSpec& first = *calls.front().spec;
  if (calls.size() == 1 || OperationOf(first) != "barrier") return first;
  const Label* key = TellingKey(first, track);
  const Label* next_key = key == nullptr ? nullptr : calls[1].spec->KeyFrom(key->source);
  const bool prepares =
      next_key != nullptr && next_key->text == key->text && Where(calls[1]) == Where(calls[0]);
  return prepares ? *calls[1].spec : first;
}

struct NamedCalls {
  std::string text;
  std::string_view pronoun;
};

// "all_reduce of 'a' and 'b' at train.py:22", or "broadcast at train.py:31 and 2 more calls".
NamedCalls NameCalls(const std::vector<Call>& calls, const Track& track) {
  const CallSpec& first = LeadingCall(calls, track);
  std::vector<std::string> keys;
  size_t named = 0;
  for (const Call& call : calls) {
    const Label* key = TellingKey(*call.spec, track);
    if (key == nullptr || Where(call) != Where(calls.front())) break;
    if (const std::string name = fmt::format("'{}'", *key->text);
        keys.empty() || keys.back() != name) {
      if (keys.size() == kMaxKeysNamed) break;
      keys.push_back(name);
    }
    ++named;
  }
  std::string text = NameCallAt(first, track);
  if (keys.size() > 1) {
    text =
        fmt::format("{} of {} and {} at {}", OperationOf(first),
                    fmt::join(keys.begin(), keys.end() - 1, ", "), keys.back(), Where(*first.site));
  }
  const size_t unnamed = calls.size() - std::max<size_t>(named, 1);
  if (unnamed == 0) return {text, keys.size() > 1 ? "them" : "it"};
  return {fmt::format("{} and {}", text, Count(unnamed, "more call")), "them"};
}

std::string SummariseSwap(const Dispute& dispute) {
  const Track& track = *dispute.reference.track;
  const CallSpec& theirs = *CallOf(dispute.reference, dispute.story.start)->spec;
  const CallSpec& its = *CallOf(dispute.suspect, dispute.story.start)->spec;
  const bool same_line = Where(*theirs.site) == Where(*its.site);
  const auto name = [&](const CallSpec& spec, bool with_line) {
    const bool alike = same_line && NameCall(theirs, track) == NameCall(its, track);
    return fmt::format("{}{}", alike ? NameArguments(spec, track) : NameCall(spec, track),
                       with_line ? " at " + Where(*spec.site) : "");
  };
  return fmt::format("{} made the {} before the {}, and {} the other way round",
                     NameRanks(dispute.suspect.ranks), name(its, !same_line), name(theirs, true),
                     NameRanks(dispute.reference.ranks));
}

std::string NameArgument(const CallSpec& spec, const Group& group, Difference difference) {
  const Signature& signature = spec.signature;
  switch (difference) {
    case Difference::kReduction:
      return "op " + signature.reduction;
    case Difference::kRoot: {
      const Rank root = signature.root.value_or(0);
      return fmt::format("root {}", root < group.seats.size() ? group.seats[root].global : root);
    }
    case Difference::kCapture:
      return signature.captured ? "a capturing stream" : "a stream that is not capturing";
    case Difference::kCount:
      return spec.shape
                 ? fmt::format("{} ({})", NameTensor(spec), Count(*signature.count, "element"))
                 : NameTensor(spec);
    default:
      return NameTensor(spec);
  }
}

std::string SummariseArguments(const Dispute& dispute, Difference difference) {
  const Call& theirs = *CallOf(dispute.reference, dispute.position);
  const Call& its = *CallOf(dispute.suspect, dispute.position);
  const Group& group = *dispute.suspect.track->channel->group;
  return fmt::format(
      "{} passed {} to the {}, where {} passed {}{}", NameRanks(dispute.suspect.ranks),
      NameArgument(*its.spec, group, difference), NameCallAt(*its.spec, *dispute.suspect.track),
      NameRanks(dispute.reference.ranks), NameArgument(*theirs.spec, group, difference),
      Where(theirs) == Where(its) ? "" : " at " + Where(theirs));
}

std::string SummariseOtherCall(const Dispute& dispute) {
  const Call& theirs = *CallOf(dispute.reference, dispute.position);
  const Call& its = *CallOf(dispute.suspect, dispute.position);
  const Difference difference = Compare(its.spec->signature, theirs.spec->signature);
  const auto keys = DifferingKeys(&its, &theirs);
  if (difference != Difference::kOperation && OperationOf(*its.spec) == OperationOf(*theirs.spec)) {
    const bool keys_tell = keys && (!IsFatal(difference) ||
                                    keys->first == TellingKey(*its.spec, *dispute.suspect.track));
    if (!keys_tell) return SummariseArguments(dispute, difference);
    return fmt::format("{} passed '{}' to the {} at {}, where {} passed '{}'",
                       NameRanks(dispute.suspect.ranks), *keys->first->text, OperationOf(*its.spec),
                       Where(its), NameRanks(dispute.reference.ranks), *keys->second->text);
  }
  return fmt::format("{} called {}, where {} called {}", NameRanks(dispute.suspect.ranks),
                     NameCallAt(*its.spec, *dispute.suspect.track),
                     NameRanks(dispute.reference.ranks),
                     NameCallAt(*theirs.spec, *dispute.reference.track));
}

std::string NameLeap(const Leap& leap) {
  const CallSpec& spec = *leap.call.spec;
  return fmt::format("{}={}", spec.labels[spec.counters[leap.counter]].name, leap.first_missed);
}

AlignedCalls::Cell CellOf(const Side& side, uint64_t position, const std::optional<Leap>& leap) {
  const Call* call = CallOf(side, position);
  if (call == nullptr) return {};
  std::string text = NameArguments(*call->spec, *side.track);
  for (size_t i = 0; leap && i < call->spec->counters.size(); ++i) {
    const Label& label = call->spec->labels[call->spec->counters[i]];
    if (label.source == leap->call.spec->labels[leap->call.spec->counters[leap->counter]].source) {
      text += fmt::format(" {}={}", label.name, call->counters[i]);
    }
  }
  return {text, call->spec->site->cited() != nullptr ? Where(*call) : ""};
}

AlignedCalls Tabulate(const Dispute& dispute, const std::vector<Side>& others) {
  std::vector<Side> sides{dispute.reference, dispute.suspect};
  sides.insert(sides.end(), others.begin(),
               others.begin() + std::min(others.size(), kMaxColumns - 2));
  AlignedCalls table{NameGroupInFull(*dispute.reference.track->channel->group)};
  for (const Side& side : sides) table.columns.push_back(side.ranks);

  const Story& story = dispute.story;
  const uint64_t last = story.type == Story::Type::kSwapped
                            ? std::max(dispute.position, story.start + story.calls.size() - 1)
                            : dispute.position;
  for (uint64_t at = story.start - std::min(story.start, kRowsBefore); at <= last; ++at) {
    if (at >= story.start + kRowsAtEachEnd && at + kRowsAtEachEnd < last)
      at = last - kRowsAtEachEnd + 1;
    if (CallOf(dispute.reference, at) == nullptr) continue;
    AlignedCalls::Row& row = table.rows.emplace_back(AlignedCalls::Row{at + 1, at == story.start});
    for (const Side& side : sides) row.cells.push_back(CellOf(side, at, story.leap));
  }
  return table;
}

// With no counter and no key, one of a run of equal calls cannot be told from another.
void AddDoubt(Finding& finding, const Dispute& dispute) {
  const Story& story = dispute.story;
  if (story.type != Story::Type::kSkipped || story.leap) return;
  uint64_t alike = 0;
  for (const Call* call = nullptr;
       (call = CallOf(dispute.reference, story.start - alike - 1)) != nullptr &&
       call->spec == story.calls.back().spec;) {
    ++alike;
  }
  if (alike == 0) return;
  finding.details.push_back(
      fmt::format("Calls {} to {} look alike, so the skip may be any of them.",
                  story.start - alike + 1, story.start + story.calls.size()));
}

void AddDrift(Finding& finding, const Dispute& dispute) {
  const Story& story = dispute.story;
  if (story.start >= dispute.position || story.type == Story::Type::kSwapped) return;
  std::string text = fmt::format(
      "The drift began at call {}: {} paired wrongly before call {} showed it", story.start + 1,
      Count(dispute.position - story.start, "call"), dispute.position + 1);
  if (const auto keys = DifferingKeys(CallOf(dispute.suspect, story.start),
                                      CallOf(dispute.reference, story.start))) {
    text +=
        fmt::format(", starting with '{}' against '{}'", *keys->first->text, *keys->second->text);
  }
  finding.details.push_back(text + ".");
}

Kind KindOf(Story::Type type) {
  switch (type) {
    case Story::Type::kSkipped:
      return Kind::kSkipped;
    case Story::Type::kExtra:
      return Kind::kExtra;
    case Story::Type::kSwapped:
      return Kind::kReordered;
    default:
      return Kind::kMismatch;
  }
}

std::string_view AdviceFor(const Dispute& dispute) {
  const Story& story = dispute.story;
  const Track& track =
      *(story.type == Story::Type::kExtra ? dispute.suspect : dispute.reference).track;
  const CallSpec& spec =
      story.calls.empty() ? *track.At(dispute.position)->spec : LeadingCall(story.calls, track);
  const bool has_key = TellingKey(spec, track) != nullptr && OperationOf(spec) != "barrier";
  if (spec.signature.operation == "split") return advice::kNewGroup;
  if (story.type == Story::Type::kSwapped) return has_key ? advice::kKeyOrder : advice::kCallOrder;
  if (story.type == Story::Type::kDifferent) {
    const Call* its = CallOf(dispute.suspect, dispute.position);
    if (has_key && DifferingKeys(its, track.At(dispute.position))) return advice::kKeys;
    return advice::ForDifference(Compare(spec.signature, its->spec->signature));
  }
  if (has_key) return advice::kKeys;
  if (story.leap) return advice::kDroppedStep;
  return spec.in_backward ? advice::kUnevenSteps : advice::kConditionalCall;
}

}  // namespace

std::optional<uint64_t> DriftStart(const Finding& finding) {
  if (!finding.aligned) return std::nullopt;
  const auto row = std::ranges::find(finding.aligned->rows, true, &AlignedCalls::Row::marked);
  return row == finding.aligned->rows.end() ? 0 : row->call - 1;
}

std::string Summarise(const Dispute& dispute) {
  const Story& story = dispute.story;
  const std::string suspect = NameRanks(dispute.suspect.ranks);
  const std::string reference = NameRanks(dispute.reference.ranks);
  switch (story.type) {
    case Story::Type::kSkipped: {
      const auto [calls, them] = NameCalls(story.calls, *dispute.reference.track);
      return fmt::format("{} skipped the {}{}{}", suspect, calls,
                         story.leap ? " for " + NameLeap(*story.leap) : "",
                         dispute.decided ? "" : fmt::format(", or {} added {}", reference, them));
    }
    case Story::Type::kExtra: {
      const auto [calls, them] = NameCalls(story.calls, *dispute.suspect.track);
      return fmt::format("{} made an extra {}{}", suspect, calls,
                         dispute.decided ? "" : fmt::format(", or {} skipped {}", reference, them));
    }
    case Story::Type::kSwapped:
      return SummariseSwap(dispute);
    default:
      return SummariseOtherCall(dispute);
  }
}

void Tell(Finding& finding, const Dispute& dispute, const std::vector<Side>& others) {
  const Story& story = dispute.story;
  finding.kind = KindOf(story.type);
  finding.summary = Summarise(dispute);
  finding.advice = AdviceFor(dispute);
  finding.aligned = Tabulate(dispute, others);
  AddDrift(finding, dispute);
  AddDoubt(finding, dispute);

  const bool skipped = story.type == Story::Type::kSkipped;
  if (skipped) Cite(finding, dispute.reference.ranks, story.calls.front());
  for (const uint64_t at : {story.start, dispute.position}) {
    for (const Side* side : {&dispute.suspect, &dispute.reference}) {
      if (const Call* call = CallOf(*side, at)) Cite(finding, side->ranks, *call);
    }
  }
}

}  // namespace lockstep
