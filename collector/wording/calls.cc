// Wording for calls that differ between ranks.
#include "collector/checks/divergence.h"
#include "collector/checks/hazards.h"
#include "collector/checks/keys.h"
#include "collector/model/frameworks.h"
#include "collector/wording/entries.h"

namespace lockstep {
namespace {

constexpr size_t kMaxKeysNamed = 4;

// The suspect's and the reference's value of a variable that they disagree on.
std::optional<std::pair<const Label*, const Label*>> DifferingKeys(const Dispute::Calls& calls) {
  if (!calls.suspect || !calls.reference) return std::nullopt;
  for (const uint32_t index : calls.suspect->spec().keys) {
    const Label& own = calls.suspect->spec().labels[index];
    const Label* theirs = calls.reference->spec().KeyFrom(own.source);
    if (!own.IsList() && theirs != nullptr && theirs->text != own.text) return {{&own, theirs}};
  }
  return std::nullopt;
}

bool AreOnOneLine(const CallRef& a, const CallRef& b) {
  return a.site().CitedLine() == b.site().CitedLine();
}

// The first call, or the one that it prepares: some frameworks put a barrier before a reduction.
const CallRef& LeadingCall(const std::vector<CallRef>& calls) {
  const CallRef& first = calls.front();
  if (calls.size() == 1 || !first.spec().IsBarrier() || first.key == nullptr) return first;
  const Label* next_key = calls[1].spec().KeyFrom(first.key->source);
  const bool prepares =
      next_key != nullptr && next_key->text == first.key->text && AreOnOneLine(first, calls[1]);
  return prepares ? calls[1] : first;
}

struct NamedCalls {
  std::string text;
  std::string_view pronoun;
};

// "all_reduce of 'a' and 'b' at train.py:22", or "broadcast at train.py:31 and 2 more calls".
NamedCalls NameEdited(Writer& out, const Dispute& dispute) {
  const CallRef& first = LeadingCall(dispute.edited);
  std::vector<std::string> keys;
  size_t named = 0;
  for (const CallRef& call : dispute.edited) {
    if (!call.HasVariableKey() || !AreOnOneLine(call, dispute.edited.front())) break;
    if (const std::string key = out.Key(*call.key); keys.empty() || keys.back() != key) {
      if (keys.size() == kMaxKeysNamed) break;
      keys.push_back(key);
    }
    ++named;
  }
  std::string text = out.NameAt(first);
  if (keys.size() > 1) {
    text = fmt::format("{} of {} and {} at {}", OperationOf(first.spec()),
                       fmt::join(keys.begin(), keys.end() - 1, ", "), keys.back(), Where(first));
  }
  const size_t unnamed = dispute.edited_count - std::max<size_t>(named, 1);
  if (unnamed == 0) return {text, keys.size() > 1 ? "them" : "it"};
  return {fmt::format("{} and {}", text, Count(unnamed, "more call")), "them"};
}

std::string SummariseSwap(Writer& out, const Dispute& dispute) {
  const CallRef& theirs = *dispute.at_start.reference;
  const CallRef& own = *dispute.at_start.suspect;
  const bool same_line = AreOnOneLine(own, theirs);
  const bool alike = same_line && out.Name(own) == out.Name(theirs);
  const auto name = [&](const CallRef& call) {
    return alike ? NameArguments(call, out.redactor) : out.Name(call);
  };
  return fmt::format("{} made the {}{} before the {} at {}, and {} the other way round",
                     NameRanks(dispute.suspect), name(own), same_line ? "" : " at " + Where(own),
                     name(theirs), Where(theirs), NameRanks(dispute.reference));
}

std::string NameArgument(const CallRef& call, Difference difference) {
  const CallSpec& spec = call.spec();
  switch (difference) {
    case Difference::kReduction:
      return "op " + spec.signature.reduction;
    case Difference::kRoot:
      return fmt::format("root {}", LocalRank(call.root.value_or(0)));
    case Difference::kCapture:
      return spec.signature.captured ? "a capturing stream" : "a stream that is not capturing";
    case Difference::kGraph:
      return fmt::format("graph {} ({} of {})", spec.graph_ordinal,
                         Count(spec.signature.count.value_or(0), "collective"),
                         Count(spec.graph_bytes, "byte"));
    case Difference::kCount:
      if (spec.shape)
        return fmt::format("{} ({})", NameTensor(spec), Count(*spec.signature.count, "element"));
      [[fallthrough]];
    default:
      return NameTensor(spec);
  }
}

std::string SummariseOtherCall(Writer& out, const Dispute& dispute) {
  const CallRef& theirs = *dispute.at_position.reference;
  const CallRef& own = *dispute.at_position.suspect;
  const std::string suspect = NameRanks(dispute.suspect);
  const std::string reference = NameRanks(dispute.reference);
  const Difference difference = Compare(own.spec().signature, theirs.spec().signature);
  if (difference == Difference::kOperation || own.spec().shown() != theirs.spec().shown()) {
    return fmt::format("{} called {}, where {} called {}", suspect, out.NameAt(own), reference,
                       out.NameAt(theirs));
  }
  const std::string elsewhere = AreOnOneLine(own, theirs) ? "" : " at " + Where(theirs);
  if (difference == Difference::kGraph) {
    return fmt::format("{} replayed {} at {}, where {} replayed {}{}", suspect,
                       NameArgument(own, difference), Where(own), reference,
                       NameArgument(theirs, difference), elsewhere);
  }
  if (const auto keys = DifferingKeys(dispute.at_position);
      keys && (!IsFatal(difference) || keys->first == own.key)) {
    return fmt::format("{} passed {} to the {} at {}, where {} passed {}", suspect,
                       out.Key(*keys->first), OperationOf(own.spec()), Where(own), reference,
                       out.Key(*keys->second));
  }
  return fmt::format("{} passed {} to the {}, where {} passed {}{}", suspect,
                     NameArgument(own, difference), out.NameAt(own), reference,
                     NameArgument(theirs, difference), elsewhere);
}

std::string NameKeys(Writer& out, const std::vector<Secret>& keys) {
  std::string text;
  for (size_t i = 0; i < std::min(keys.size(), kMaxKeysNamed); ++i)
    text += (i == 0 ? "" : i + 1 == keys.size() ? " and " : ", ") + out.redactor.Key(keys[i]);
  return keys.size() > kMaxKeysNamed
             ? fmt::format("{} and {} more", text, keys.size() - kMaxKeysNamed)
             : text;
}

std::string SummariseLists(Writer& out, const Dispute& dispute) {
  const ListDifference& lists = *dispute.lists;
  const std::string suspect = NameRanks(dispute.suspect);
  const std::string reference = NameRanks(dispute.reference);
  const std::string call = out.NameAt(*dispute.at_position.suspect);
  if (lists.swapped) {
    return fmt::format("{} {} {} before {} for the {}, and {} the other way round", suspect,
                       lists.role == Label::Role::kPackedKeys ? "packed" : "registered",
                       out.redactor.Key(lists.swapped->first),
                       out.redactor.Key(lists.swapped->second), call, reference);
  }
  const std::string own = NameKeys(out, lists.only_suspects);
  const std::string theirs = NameKeys(out, lists.only_references);
  if (own.empty())
    return fmt::format("{} left {} out of the {}, unlike {}", suspect, theirs, call, reference);
  if (theirs.empty())
    return fmt::format("{} packed {} into the {}, unlike {}", suspect, own, call, reference);
  return fmt::format("{} packed {} into the {}, where {} packed {}", suspect, own, call, reference,
                     theirs);
}

const Label& CounterOf(const SkippedIteration& iteration) {
  return iteration.call.spec->labels[iteration.call.spec->counters[iteration.counter]];
}

std::string NameWithThread(Writer& out, const CallRef& call) {
  const Frame* entry = ThreadEntryOf(call.site());
  const Label* name = call.spec().LabelAs(Label::Role::kThread);
  const bool has_line =
      call.site().cited() != nullptr && call.site().cited()->origin != Frame::Origin::kRuntime;
  return fmt::format("{} from {}", has_line ? out.NameAt(call) : out.Name(call),
                     name != nullptr    ? "the thread " + out.Key(*name)
                     : entry == nullptr ? "the main thread"
                                        : "the thread of " + entry->function + "()");
}

std::string Summarise(Writer& out, const Dispute& dispute) {
  if (dispute.threads_race) {
    return fmt::format(
        "two threads race on one group: {} made the {}, where {} made the {}",
        NameRanks(dispute.suspect), NameWithThread(out, *dispute.at_position.suspect),
        NameRanks(dispute.reference), NameWithThread(out, *dispute.at_position.reference));
  }
  if (dispute.lists) return SummariseLists(out, dispute);
  if (dispute.edit == Edit::Type::kSwapped) return SummariseSwap(out, dispute);
  if (dispute.edit == Edit::Type::kDifferent) return SummariseOtherCall(out, dispute);
  const bool skipped = dispute.edit == Edit::Type::kSkipped;
  const auto [calls, them] = NameEdited(out, dispute);
  std::string text = fmt::format("{} {} {}", NameRanks(dispute.suspect),
                                 skipped ? "skipped the" : "made an extra", calls);
  if (const auto& iteration = dispute.iteration)
    text += " for " + out.redactor.Counter(CounterOf(*iteration).name, iteration->first_missed);
  if (dispute.decided) return text;
  return fmt::format("{}, or {} {} {}", text, NameRanks(dispute.reference),
                     skipped ? "added" : "skipped", them);
}

AlignedCalls::Cell CellOf(Writer& out, const CallRef& call, const Dispute& dispute) {
  std::string text = NameArguments(call, out.redactor);
  for (size_t i = 0; dispute.iteration && i < call.spec().counters.size(); ++i) {
    const Label& label = call.spec().labels[call.spec().counters[i]];
    if (label.source == CounterOf(*dispute.iteration).source)
      text += " " + out.redactor.Counter(label.name, call.call.counters[i]);
  }
  return {text, call.site().cited() != nullptr ? Where(call) : ""};
}

void ShowSideBySide(Writer& out, const UnequalCalls& calls) {
  if (calls.rows.empty()) return;
  const Dispute& dispute = calls.disputes.front();
  AlignedCalls& table = out.finding.aligned.emplace(AlignedCalls{
      NameGroupInFull(Unlabelled(calls.group)), calls.sides, {}, NameGroupInFull(calls.group)});
  for (const UnequalCalls::Row& row : calls.rows) {
    AlignedCalls::Row& shown =
        table.rows.emplace_back(AlignedCalls::Row{row.position + 1, row.position == dispute.start});
    for (const std::optional<CallRef>& call : row.calls)
      shown.cells.push_back(call ? CellOf(out, *call, dispute) : AlignedCalls::Cell{});
    if (!dispute.lists || row.position != dispute.position) continue;
    const ListDifference& lists = *dispute.lists;
    const auto add = [&](size_t side, const std::vector<Secret>& keys) {
      if (!keys.empty()) shown.cells[side].call += " with " + NameKeys(out, keys);
    };
    add(0, lists.swapped ? std::vector{lists.swapped->second} : lists.only_references);
    add(1, lists.swapped ? std::vector{lists.swapped->first} : lists.only_suspects);
  }
}

void TellDrift(Writer& out, const Dispute& dispute) {
  if (dispute.start < dispute.position && dispute.edit != Edit::Type::kSwapped) {
    const auto keys = DifferingKeys(dispute.at_start);
    out.Detail(
        "The ranks first diverged at call {}. That left {} paired wrongly before call {} revealed "
        "it{}.",
        dispute.start + 1, Count(dispute.position - dispute.start, "call"), dispute.position + 1,
        keys ? fmt::format(", starting with {} against {}", out.Key(*keys->first),
                           out.Key(*keys->second))
             : "");
  }
  if (dispute.alike_before > 0) {
    out.Detail("Calls {} to {} look alike, so any of them may be the one that was left out.",
               dispute.start - dispute.alike_before + 1, dispute.start + dispute.edited_count);
  }
}

// The side whose buffer of gradients is the shorter, or null if that is not what differs.
const Ranks* LackingGradient(const Dispute& dispute) {
  if (dispute.edit != Edit::Type::kDifferent || !dispute.at_position.suspect) return nullptr;
  const CallSpec& own = dispute.at_position.suspect->spec();
  const CallSpec& theirs = dispute.at_position.reference->spec();
  if (Compare(own.signature, theirs.signature) != Difference::kCount ||
      !ReducesExistingGradients(*own.site) || !ReducesExistingGradients(*theirs.site)) {
    return nullptr;
  }
  return own.signature.count < theirs.signature.count ? &dispute.suspect : &dispute.reference;
}

void TellReason(Writer& out, const Dispute& dispute) {
  if (const Ranks* lacking = LackingGradient(dispute)) {
    out.Detail(
        "FSDP reduces only the gradients that exist, so either a parameter had no gradient on {}, "
        "or the ranks are in different modules.",
        NameRanks(*lacking));
  }
  if (!dispute.forward) return;
  const Site& site = dispute.forward->site();
  const auto caller = std::ranges::upper_bound(site.own, site.cited_index);
  out.Detail(
      "On {}, backward() did not make the call that corresponds to the forward {}{}.",
      NameRanks(dispute.suspect), out.NameAt(*dispute.forward),
      caller == site.own.end() ? "" : ", called from " + Where(CodeOf(*site.frames[*caller])));
  out.Cite(dispute.suspect, *dispute.forward);
}

std::string_view AdviceFor(const Dispute& dispute) {
  if (dispute.threads_race) return advice::kSharedGroup;
  if (dispute.forward) return advice::kCutGraph;
  if (LackingGradient(dispute) != nullptr) return advice::kMissingGradient;
  if (const auto& lists = dispute.lists) {
    if (lists->role == Label::Role::kRegisteredNames) return advice::kRegistrationOrder;
    return lists->swapped ? advice::kKeyOrder : advice::kKeys;
  }
  const CallRef& call =
      dispute.edited.empty() ? *dispute.at_position.reference : LeadingCall(dispute.edited);
  const bool has_key = call.HasVariableKey() && !call.spec().IsBarrier();
  if (const auto& decision = dispute.decision) {
    if (decision->branch.type == Branch::Type::kHandler) return advice::kCaughtAlone;
    if (decision->branch.type == Branch::Type::kLoopExit) return advice::kLeftEarly;
    if (decision->branch.only_rank) return advice::kConditionalCall;
  }
  const bool is_of_module = call.key != nullptr && !call.HasVariableKey();
  if (is_of_module &&
      (dispute.edit != Edit::Type::kDifferent || DifferingKeys(dispute.at_position)))
    return advice::kSameModules;
  if (call.spec().rules.makes_group) return advice::kNewGroup;
  if (dispute.edit == Edit::Type::kSwapped) return has_key ? advice::kKeyOrder : advice::kCallOrder;
  if (dispute.edit == Edit::Type::kDifferent) {
    if (has_key && DifferingKeys(dispute.at_position)) return advice::kKeys;
    const Difference difference =
        Compare(call.spec().signature, dispute.at_position.suspect->spec().signature);
    // The size of a buffer of gradients is not the user's to pad.
    if (difference == Difference::kCount && call.spec().in_backward) return "";
    return advice::ForDifference(difference);
  }
  if (has_key) return advice::kKeys;
  if (dispute.iteration) return advice::kDroppedStep;
  return call.spec().in_backward ? advice::kUnevenSteps : advice::kConditionalCall;
}

}  // namespace

LOCKSTEP_WORDING(UnequalCalls, calls) {
  const Dispute& dispute = calls.disputes.front();
  Dispute of_all_groups = dispute;
  of_all_groups.suspect = United(dispute.suspect, out.merged_culprits);
  out.Summary("{}", Summarise(out, of_all_groups));
  const bool names_innermost =
      dispute.iteration && !dispute.when.counters.empty() &&
      dispute.when.counters.back().source == CounterOf(*dispute.iteration).source;
  out.Date(dispute.when, names_innermost ? 1 : 0);
  out.Decide(dispute.decision);
  out.Advise(AdviceFor(dispute));
  if (const auto& signal = calls.signal) {
    out.Summary(", just after {} received {}",
                signal->ranks.empty() ? "the job" : NameRanks(signal->ranks),
                NameSignal(signal->signal));
    out.Advise(advice::kAgreeOnSignal);
  }
  ShowSideBySide(out, calls);
  TellDrift(out, dispute);
  if (dispute.edit == Edit::Type::kSkipped) out.Cite(dispute.reference, dispute.edited.front());
  TellReason(out, dispute);
  for (const Dispute::Calls* at : {&dispute.at_start, &dispute.at_position}) {
    if (at->suspect) out.Cite(dispute.suspect, *at->suspect);
    if (at->reference) out.Cite(dispute.reference, *at->reference);
  }
  if (const Ranks& others = out.merged_culprits; !others.empty())
    out.Detail("The table shows one group, and {} did the same in another group.",
               NameRanks(others));
  for (size_t i = 1; i < calls.disputes.size(); ++i)
    out.Detail("Also, {}.", Summarise(out, calls.disputes[i]));
}

LOCKSTEP_WORDING(UnequalMessage, message) {
  if (message.shares) {
    out.Summary("rank {} sends {} to rank {}, which expects {}, in the {}",
                NumberOf(message.sender), Count(message.shares->first, "element"),
                NumberOf(message.receiver), message.shares->second, out.NameAt(message.sent));
    out.Advise(advice::kRagged);
  } else {
    out.Summary("rank {} sent {} at {}, where rank {} expects {} at {}", NumberOf(message.sender),
                NameTensor(message.sent.spec()), Where(message.sent), NumberOf(message.receiver),
                NameTensor(message.received.spec()), Where(message.received));
    out.Detail("This is message {} from rank {} to rank {} in {}.", message.position + 1,
               NumberOf(message.sender), NumberOf(message.receiver),
               NameGroupInFull(message.group));
    out.Advise(advice::kMessage);
  }
  out.Date(message.when);
  out.Cite({message.sender}, message.sent);
  out.Cite({message.receiver}, message.received);
}

LOCKSTEP_WORDING(PrivateKeys, keys) {
  const KeyHolders& most = keys.commonest[0];
  const KeyHolders& next = keys.commonest[1];
  out.Summary(
      "the variable {} {} in the {} at {}: {} on {}, {} on {}",
      out.redactor.Variable(most.key->name),
      keys.had_agreed ? "differs between ranks" : "has differed between ranks from the first step",
      OperationOf(most.call.spec()), Where(most.call), out.Key(*most.key), NameRanks(most.ranks),
      out.Key(*next.key), NameRanks(next.ranks));
  out.Advise(advice::kPrivateKeys);
  for (const KeyHolders& holders : keys.commonest) out.Cite(holders.ranks, holders.call);
}

LOCKSTEP_WORDING(UnequalKeys, keys) {
  Word(out, keys.calls);
  if (keys.calls.kind() == Kind::kSkipped || keys.calls.kind() == Kind::kExtra) {
    out.Summary(", so {} was paired with {}", out.Key(*keys.commonest[0].key),
                out.Key(*keys.commonest[1].key));
  }
  out.Detail(
      "The calls match in size and dtype, so nothing hangs. Instead, the values of different keys "
      "are combined.");
}

LOCKSTEP_WORDING(LuckyCall, lucky) {
  const CallSpec& spec = lucky.call.spec();
  const std::string call = fmt::format("{} at {}", spec.signature.operation, Where(lucky.call));
  out.Cite({lucky.rank}, lucky.call);
  switch (lucky.type) {
    case Hazard::Type::kDtypeOfEqualBytes:
      out.Summary(
          "rank {} passed {} to the {}, where a peer passed {}: the bytes are copied, not "
          "converted",
          NumberOf(lucky.rank), NameTensor(spec), call, NameTensor(*lucky.other));
      return out.Advise(advice::ForDifference(Difference::kDtype));
    case Hazard::Type::kLaunchBoundary:
      out.Summary(
          "rank {} and a peer put the {} in different NCCL groups, which can hang or corrupt data",
          NumberOf(lucky.rank), call);
      return out.Advise(advice::kLaunchBoundary);
    case Hazard::Type::kUnawaited: {
      const Frame& frame = *spec.site->frames[spec.site->own.front()];
      CodeLine use{frame.file, frame.unawaited_use_line, frame.function,
                   frame.unawaited_use_source};
      out.redactor.Apply(use);
      out.Summary("nothing waits for the asynchronous {} before its tensor is used at {}", call,
                  Where(use));
      out.finding.sites.push_back({{lucky.rank}, use});
      return out.Advise(advice::kAwait);
    }
    case Hazard::Type::kShortMessage:
      out.Summary(
          "rank {} sent {} at {} into a buffer of {} on rank {}, so the end of the buffer still "
          "holds the previous message",
          NumberOf(lucky.rank), NameTensor(spec), Where(lucky.call), NameTensor(*lucky.other),
          NumberOf(lucky.call.peer));
      out.Cite({lucky.call.peer}, Stack{lucky.other->site});
      return out.Advise(advice::kMessage);
    case Hazard::Type::kOppositeOrder:
      out.Summary(
          "rank {} made the {} at {} before the {}, and a peer the other way round, which works "
          "only by luck",
          NumberOf(lucky.rank), lucky.other->signature.operation, Where(*lucky.other->site), call);
      out.Cite({lucky.rank}, Stack{lucky.other->site});
      return out.Advise(lucky.call.direction == CallRef::Direction::kAll ? advice::kGroupOrder
                                                                         : advice::kSendFirst);
  }
}

}  // namespace lockstep
