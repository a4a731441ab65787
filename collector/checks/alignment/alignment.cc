#include "collector/checks/alignment/alignment.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <span>
#include <unordered_map>
#include <unordered_set>

#include "collector/checks/alignment/costs.h"
#include "collector/checks/alignment/history.h"
#include "collector/checks/alignment/program_order.h"
#include "collector/checks/alignment/usual_order.h"

namespace lockstep {
namespace {

// These bound the work of one alignment.
constexpr uint64_t kMaxLookBack = 4096;
constexpr size_t kMaxShift = 512;
constexpr size_t kMaxSwapped = 32;
constexpr size_t kPairsAfter = 8;
constexpr size_t kMaxPairsCompared = 1 << 20;

constexpr size_t kBeyondAllCalls = kMaxLookBack + kMaxShift + kPairsAfter;

// The two ends of a message share no line or key, only their arguments.
enum class Pairing { kCollectives, kMessages };

bool IsTrusted(const Sequence& sequence, const Label& key) {
  const auto& sources = sequence.channel->key_sources;
  const auto source = sources.find(key.source);
  return source == sources.end() || !source->second.IsPrivate();
}

// A call, as hashes of the respects in which it may differ from another.
struct Token {
  const Call* call = nullptr;
  uint64_t role = 0;  // What it is in the program: its line, operation and trusted keys.
  uint64_t untrusted_keys = 0;
  uint64_t arguments = 0;
};

Token TokenOf(const Sequence& sequence, const Call& call, uint64_t line) {
  const CallSpec& spec = *call.spec;
  Token token{&call, line, 0, spec.signature_hash};
  for (const uint32_t index : spec.keys) {
    const Label& key = spec.labels[index];
    if (key.IsList()) continue;  // It says what the tensor holds, not which call this is.
    uint64_t& hash = IsTrusted(sequence, key) ? token.role : token.untrusted_keys;
    hash = Mix(hash, *key.text);
  }
  return token;
}

uint64_t HashOfAll(const Token& token) {
  return Mix(Mix(token.role, token.untrusted_keys), token.arguments);
}

double DifferenceCost(const Token& a, const Token& b, double other_arguments, double other_keys) {
  if (a.role != b.role) return cost::kDifference;
  return std::max(a.arguments != b.arguments ? other_arguments : 0,
                  a.untrusted_keys != b.untrusted_keys ? other_keys : 0);
}

using LineMap = std::unordered_map<uint64_t, uint64_t>;

// A rank, often a root, may make its call in a branch of its own. Two lines that were paired, and
// each of which only one side uses, are one call of the program. Maps b's line to a's.
LineMap OwnBranches(const Sequence& a, const Sequence& b, uint64_t begin, uint64_t position) {
  const auto lines_of = [&](const Sequence& sequence) {
    std::unordered_set<uint64_t> lines;
    for (uint64_t at = begin; at < std::min(sequence.end_kept(), position + kMaxShift); ++at) {
      lines.insert(sequence.At(at)->spec->use_hash);
    }
    return lines;
  };
  const auto a_lines = lines_of(a);
  const auto b_lines = lines_of(b);
  LineMap branches;
  for (uint64_t at = begin; at < position; ++at) {
    const uint64_t a_line = a.At(at)->spec->use_hash;
    const uint64_t b_line = b.At(at)->spec->use_hash;
    if (!b_lines.contains(a_line) && !a_lines.contains(b_line)) branches.emplace(b_line, a_line);
  }
  return branches;
}

// One rank's calls, followed by those that its history predicts: a blocked rank shows no more.
struct Continuation {
  Continuation(const Sequence& sequence, uint64_t begin, uint64_t position, Pairing pairing,
               const LineMap& branches) {
    const uint64_t end = position + kMaxShift + kPairsAfter;
    for (uint64_t at = begin; at < std::min(end, sequence.end_kept()); ++at) {
      const Call& call = *sequence.At(at);
      const CallSpec& spec = *call.spec;
      const auto branch = branches.find(spec.use_hash);
      tokens.push_back(
          pairing == Pairing::kMessages
              ? Token{.call = &call, .arguments = spec.signature.bytes()}
              : TokenOf(sequence, call, branch == branches.end() ? spec.use_hash : branch->second));
    }
    seen = tokens.size();
    if (sequence.At(position) == nullptr) return;
    std::vector<uint64_t> hashes(seen);
    std::ranges::transform(tokens, hashes.begin(), HashOfAll);
    std::optional<Period> period = FindPeriod(hashes);
    if (!period) {
      std::ranges::transform(tokens, hashes.begin(), &Token::role);
      period = FindPeriod(hashes);
    }
    while (period && tokens.size() < end - begin) {
      tokens.push_back(tokens[tokens.size() - period->distance]);
    }
  }

  Step StepAt(size_t index) const {
    return {index == 0 ? nullptr : tokens[index - 1].call,
            index < seen ? tokens[index].call : nullptr};
  }

  std::vector<Token> tokens;
  size_t seen = 0;
};

// Whether the calls at `position` are the two ends of one call: made at one place, or at two that
// were paired the last time too.
bool AreCounterparts(const Sequence& a, const Sequence& b, uint64_t position) {
  const auto place = [](const Sequence& sequence, uint64_t at) {
    return sequence.At(at)->spec->site->path;
  };
  if (place(a, position) == place(b, position)) return true;
  const uint64_t begin =
      std::max({a.first_kept(), b.first_kept(), position - std::min(position, kMaxLookBack)});
  for (uint64_t at = position; at-- > begin;) {
    const bool a_was_there = place(a, at) == place(a, position);
    const bool b_was_there = place(b, at) == place(b, position);
    if (a_was_there || b_was_there) return a_was_there && b_was_there;
  }
  return false;
}

// Scores every candidate edit and keeps the cheapest. Indices count from `begin_`.
class Aligner {
 public:
  Aligner(const Sequence& reference, const Sequence& suspect, uint64_t position, Pairing pairing)
      : reference_(reference),
        suspect_(suspect),
        begin_(std::max({reference.first_kept(), suspect.first_kept(),
                         position - std::min(position, kMaxLookBack)})),
        unequal_(position - begin_),
        theirs_(reference, begin_, position, pairing, {}),
        its_(suspect, begin_, position, pairing, OwnBranches(reference, suspect, begin_, position)),
        horizon_(
            std::clamp(std::min(theirs_.seen, its_.seen), unequal_ + 1, unequal_ + kPairsAfter)) {
    for (size_t i = 0; i < unequal_; ++i) {
      before_.push_back(before_.back() + Weight(i) * UneditedCost(i));
    }
  }

  Edit Cheapest() {
    const Type suggestion = Suggested(unequal_);
    Consider({Type::kDifferent, unequal_}, EditCost(Type::kDifferent, 1, suggestion), unequal_, 1,
             1);
    // What the shape suggests, of a length that no call has shown yet.
    Consider({suggestion, unequal_, suggestion == Type::kDifferent ? 0U : 1U}, cost::kEdit,
             unequal_, kBeyondAllCalls, kBeyondAllCalls);
    ConsiderDroppedIterations();
    for (size_t start = std::min(unequal_ + 1, its_.seen);
         start-- > 0 && pairs_compared_ < kMaxPairsCompared;) {
      // Ranks may rightly differ in line or key, so each run of differences is only a candidate.
      if (start < unequal_ && (!RolesDiffer(start) || (start > 0 && RolesDiffer(start - 1))))
        continue;
      const Type suggested = Suggested(start);
      ConsiderShifts(Type::kSkipped, start, suggested);
      ConsiderShifts(Type::kExtra, start, suggested);
      ConsiderSwap(start, suggested);
    }

    if (const SkippedIteration* iteration = best_.iteration) {
      const Call* missed = reference_.At(iteration->position);
      return {Type::kSkipped,
              iteration->position,
              {missed != nullptr ? *missed : iteration->call},
              *iteration};
    }
    Edit edit{best_.type, begin_ + best_.start};
    const std::span tokens = (best_.type == Type::kExtra ? its_ : theirs_).tokens;
    for (const Token& token : tokens.subspan(best_.start, best_.calls)) {
      edit.calls.push_back(*token.call);
    }
    return edit;
  }

 private:
  using Type = Edit::Type;

  struct Candidate {
    Type type = Type::kDifferent;
    size_t start = 0;
    size_t calls = 0;
    const SkippedIteration* iteration = nullptr;
  };

  // `total` is the cost of the edit itself. Adds that of the pairs: unedited ones before its start,
  // and from `resume` on, each side's call so many places later.
  void Consider(const Candidate& candidate, double total, size_t resume, size_t their_shift,
                size_t its_shift) {
    total += before_[candidate.start];
    bool agreed = false;
    for (size_t i = resume; i < horizon_ && total < best_cost_; ++i, ++pairs_compared_) {
      const double pair = PairCost(i, i + their_shift, i + its_shift);
      total += Weight(i) * pair;
      // Ranks that were back in step and part again have met a second fault, which is charged once.
      if (i > unequal_ && agreed && pair >= cost::kDifference) break;
      agreed = pair < cost::kDifference;
    }
    if (total >= best_cost_) return;
    best_cost_ = total;
    best_ = candidate;
  }

  double Weight(size_t index) const {
    return 1 / (1 + (index < unequal_
                         ? static_cast<double>(unequal_ - index) / cost::kHalfWeightBefore
                         : static_cast<double>(index - unequal_) / cost::kHalfWeightAfter));
  }

  double UneditedCost(size_t index) const {
    return DifferenceCost(theirs_.tokens[index], its_.tokens[index], cost::kDifference,
                          cost::kUntrustedKey);
  }

  double PairCost(size_t index, size_t their_index, size_t its_index) const {
    const bool seen = their_index < theirs_.seen && its_index < its_.seen;
    // That ranks are in step must be seen: only a shift may rest on a prediction.
    const bool predicted = their_index != its_index && their_index < theirs_.tokens.size() &&
                           its_index < its_.tokens.size();
    if (!seen && !predicted) return index < unequal_ ? UneditedCost(index) : cost::kUnconfirmed;
    const Token& theirs = theirs_.tokens[their_index];
    const Token& its = its_.tokens[its_index];
    const double keys = index <= unequal_ ? cost::kUntrustedKey : 0;
    if (seen) return DifferenceCost(theirs, its, cost::kDifference, keys);
    return std::min(
        cost::kPredicted + DifferenceCost(theirs, its, cost::kUnpredictedArguments, keys),
        cost::kUnconfirmed);
  }

  bool RolesDiffer(size_t index) const {
    const Token& theirs = theirs_.tokens[index];
    const Token& its = its_.tokens[index];
    return theirs.role != its.role || theirs.untrusted_keys != its.untrusted_keys;
  }

  // The kind of edit that the program's shape alone suggests.
  Type Suggested(size_t start) const {
    const Step theirs = theirs_.StepAt(start);
    const Step its = its_.StepAt(start);
    if (its.call == nullptr) return IsNextKey(theirs) ? Type::kSkipped : Type::kDifferent;
    if (AreCounterparts(reference_, suspect_, begin_ + start)) return Type::kDifferent;
    Lead lead = LeadInLoops(theirs, its);
    if (lead == Lead::kUnknown) lead = LeadInLines(theirs, its);
    if (lead == Lead::kUnknown) return Type::kDifferent;
    return lead == Lead::kFirst ? Type::kExtra : Type::kSkipped;
  }

  static double EditCost(Type type, size_t calls, Type suggested) {
    const double doubling =
        type == Type::kSkipped ? cost::kSkippedDoubling : cost::kAddedOrMovedDoubling;
    return cost::kEdit + doubling * std::log2(calls) +
           (type == suggested ? 0 : cost::kNotSuggested);
  }

  void ConsiderShifts(Type type, size_t start, Type suggested) {
    const bool skips = type == Type::kSkipped;
    const Continuation& longer = skips ? theirs_ : its_;
    const Token& first = longer.tokens[start];
    const Token& other = (skips ? its_ : theirs_).tokens[start];
    const bool is_ahead = LeadInLoops(theirs_.StepAt(start), its_.StepAt(start)) ==
                          (skips ? Lead::kFirst : Lead::kSecond);
    const std::optional<bool> same_iteration = InSameIteration(*first.call, *other.call);
    for (size_t end = start + 1; end <= start + kMaxShift && end < longer.tokens.size(); ++end) {
      // A shift is a candidate only if it mends the difference at its start.
      const Token& next = longer.tokens[end];
      const auto mends = [&](uint64_t Token::*respect) {
        return first.*respect != other.*respect && next.*respect == other.*respect;
      };
      const bool same_role = first.role == other.role && !mends(&Token::untrusted_keys);
      if (next.role != other.role || (same_role && !mends(&Token::arguments))) continue;

      const Call& last_seen = *longer.tokens[std::min(end, longer.seen - 1)].call;
      const std::optional<bool> same_after = InSameIteration(last_seen, *other.call);
      const bool moves = same_iteration == true && same_after == false;
      const bool same_line = same_role && !(same_iteration == false && same_after == true);
      // Without a counter, a rank that stays in an inner loop may have entered it anew.
      const bool against_loops = is_ahead && (same_iteration == false || end >= longer.seen);
      const double shape = (against_loops ? cost::kAgainstLoops : 0) +
                           (same_line && !first.call->spec->in_backward ? cost::kSameLine : 0) +
                           (moves ? cost::kOtherIteration : 0) +
                           (same_line && moves ? cost::kSameLineOtherIteration : 0);
      const size_t calls = end - start;
      Consider({type, start, calls}, EditCost(type, calls, suggested) + shape, start,
               skips ? calls : 0, skips ? 0 : calls);
    }
    pairs_compared_ += kMaxShift;
  }

  void ConsiderSwap(size_t start, Type suggested) {
    // Sums of hashes are equal for the same calls in any order.
    uint64_t balance = 0;
    for (size_t end = start; end < std::min({theirs_.seen, its_.seen, start + kMaxSwapped});) {
      balance += HashOfAll(theirs_.tokens[end]) - HashOfAll(its_.tokens[end]);
      if (++end <= unequal_ || balance != 0) continue;
      const size_t calls = end - start;
      if (calls > 1) {
        Consider({Type::kSwapped, start, calls}, EditCost(Type::kSwapped, calls, suggested), end, 0,
                 0);
      }
      return;
    }
  }

  // A dropped iteration leaves equal calls behind it. Those that follow are in step but for their
  // arguments, or shifted by its length, which is not known.
  void ConsiderDroppedIterations() {
    if (!suspect_.loop_watch) return;
    const uint64_t position = begin_ + unequal_;
    const Step theirs = theirs_.StepAt(unequal_);
    const Step its = its_.StepAt(unequal_);
    for (const SkippedIteration& iteration : suspect_.loop_watch->skipped()) {
      const uint64_t loop =
          iteration.call.spec->labels[iteration.call.spec->counters[iteration.counter]].source;
      if (iteration.position > position || !IsSuspectsAlone(iteration) ||
          !CounterFrom(*theirs.call, loop))
        continue;
      const double age =
          HasRunOutFirst(its, theirs, loop)
              ? 0
              : cost::kAgePerCall * static_cast<double>(position - iteration.position);
      const Candidate dropped{.type = Type::kSkipped, .start = unequal_, .iteration = &iteration};
      Consider(dropped, age, unequal_, 1, 1);
      for (size_t calls = 1; calls <= kMaxShift; ++calls)
        Consider(dropped, age, unequal_, calls, 0);
    }
  }

  bool IsSuspectsAlone(const SkippedIteration& iteration) const {
    // The reference may have dropped the same iteration within a gap.
    if (reference_.member->process->gaps > 0 && reference_.first_kept() >= iteration.position)
      return false;
    return !reference_.loop_watch ||
           std::ranges::count(reference_.loop_watch->skipped(), iteration.position,
                              &SkippedIteration::position) == 0;
  }

  const Sequence& reference_;
  const Sequence& suspect_;
  const uint64_t begin_;
  const size_t unequal_;
  const Continuation theirs_;
  const Continuation its_;
  // Every edit is tried on as many pairs, so that none gains from one rank being further ahead.
  const size_t horizon_;
  std::vector<double> before_{0};  // The cost of the unedited pairs before each index.

  Candidate best_;
  double best_cost_ = std::numeric_limits<double>::infinity();
  size_t pairs_compared_ = 0;
};

// Whether the call at `position` is other than the rank's own history predicts, in its role or in
// one `aspect` of its arguments. Empty if history predicts nothing.
std::optional<bool> Deviates(const Sequence& sequence, uint64_t position, Difference aspect) {
  std::vector<uint64_t> tokens;
  std::vector<uint64_t> counted;
  for (uint64_t at = std::max(sequence.first_kept(), position - std::min(position, kMaxLookBack));
       at <= position; ++at) {
    const Call& call = *sequence.At(at);
    tokens.push_back(Mix(TokenOf(sequence, call, call.spec->use_hash).role,
                         HashOf(call.spec->signature, aspect)));
    counted.push_back(Mix(tokens.back(), call.spec->counters.empty() ? 0 : call.counters[0]));
  }
  // In a long run of equal calls, only the loop's counter says how near its end should be.
  constexpr size_t kConvincingRun = 8;
  const size_t last = tokens.size() - 1;
  std::optional<Period> period = FindPeriod(std::span(counted).first(last));
  if (!period || period->matched < kConvincingRun)
    period = FindPeriod(std::span(tokens).first(last));
  return period ? std::optional(tokens[last] != tokens[last - period->distance]) : std::nullopt;
}

// The evidence against `side`, which is the cost of blaming `other`.
double EvidenceAgainst(const Sequence& side, const Sequence& other, uint64_t position,
                       Pairing pairing) {
  const Edit edit = Aligner(other, side, position, pairing).Cheapest();
  if (!side.At(position)->spec->handled_type.empty() &&
      other.At(position)->spec->handled_type.empty())
    return cost::kHandlesException;
  if (edit.iteration) return cost::kDroppedIteration;
  const Signature& its = side.At(edit.start)->spec->signature;
  const Signature& theirs = other.At(edit.start)->spec->signature;
  // Two different keys in one place, and all else in step: each rank lacks the other's.
  if (edit.type == Edit::Type::kDifferent && its == theirs) return 0;

  const bool messages = pairing == Pairing::kMessages;
  Difference aspect = its.dtype == theirs.dtype ? Difference::kCount : Difference::kDtype;
  if (!messages) {
    aspect = AreCounterparts(side, other, edit.start) ? Compare(its, theirs) : Difference::kNone;
  }
  const bool deviates =
      Deviates(side, edit.start, aspect) == true && Deviates(other, edit.start, aspect) == false;
  // Where sizes change with every step, a skipped message shows among the rank's other calls.
  const bool process_deviates = messages && LeftUsualOrderBefore(side, position) == true &&
                                LeftUsualOrderBefore(other, position) == false;
  return (deviates ? cost::kDeviation : 0) + (process_deviates ? cost::kProcessDeviation : 0);
}

const Sequence* Faulty(const Sequence& a, const Sequence& b, uint64_t position, Pairing pairing) {
  const double blaming_a = EvidenceAgainst(b, a, position, pairing);
  const double blaming_b = EvidenceAgainst(a, b, position, pairing);
  if (blaming_a == blaming_b) return nullptr;
  return blaming_a < blaming_b ? &a : &b;
}

}  // namespace

Edit Align(const Sequence& reference, const Sequence& suspect, uint64_t position) {
  if (suspect.At(position) == nullptr && suspect.end_kept() != position) {
    return {Edit::Type::kDifferent, position};
  }
  return Aligner(reference, suspect, position, Pairing::kCollectives).Cheapest();
}

const Sequence* FaultyInCollective(const Sequence& a, const Sequence& b, uint64_t position) {
  return Faulty(a, b, position, Pairing::kCollectives);
}

const Sequence* FaultyInPair(const Sequence& a, const Sequence& b, uint64_t position) {
  return Faulty(a, b, position, Pairing::kMessages);
}

}  // namespace lockstep
