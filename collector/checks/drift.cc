#include "collector/checks/drift.h"

#include <algorithm>

#include "collector/checks/alignment/blame.h"
#include "collector/checks/alignment/program_order.h"

namespace lockstep {
namespace {

constexpr size_t kMaxDrifts = 64;

template <typename Predicate>
Side MembersThat(const Channel& channel, uint64_t position, Predicate holds) {
  Side side;
  for (const Sequence& sequence : channel.sequences) {
    if (sequence.At(position - 1) == nullptr || sequence.At(position) == nullptr ||
        !holds(sequence))
      continue;
    side.ranks.push_back(sequence.member->global);
    side.sequence = &sequence;
  }
  side.ranks = Sorted(std::move(side.ranks));
  return side;
}

uint64_t OldestRead(const Side& a, const Side& b, uint64_t position) {
  return std::max({a.sequence->first_kept(), b.sequence->first_kept(),
                   position - std::min(position, thresholds::kCallsReadForRoundsInStep)});
}

bool HaveCountedTogether(const Side& a, const Side& b, uint64_t source, uint64_t position) {
  uint32_t rises = 0;
  std::optional<int32_t> later;
  for (uint64_t at = position, oldest = OldestRead(a, b, position); at-- > oldest;) {
    const std::optional<int32_t> value = CounterFrom(*a.sequence->At(at), source);
    if (value != CounterFrom(*b.sequence->At(at), source)) return false;
    if (!value) continue;
    rises += value < later;
    later = value;
  }
  return rises >= thresholds::kRoundsInStep;
}

const SkippedIteration* IterationSkippedAt(const Sequence& sequence, uint64_t position) {
  if (!sequence.loop_watch) return nullptr;
  const std::vector<SkippedIteration>& skipped = sequence.loop_watch->skipped();
  const auto found = std::ranges::find(skipped, position, &SkippedIteration::position);
  return found == skipped.end() ? nullptr : &*found;
}

Diagnosis Suspicion(Kind kind, std::any evidence, const Side& culprits, uint64_t merge_key) {
  Diagnosis diagnosis(kind, Severity::kWarning, Grounds::kInferred, Layer::kAdvice,
                      std::move(evidence));
  diagnosis.culprits = diagnosis.follows_blame_of_any = culprits.ranks;
  diagnosis.concerns.processes = {culprits.sequence->member->process->id};
  diagnosis.merges_as = merge_key;
  return diagnosis;
}

std::optional<Diagnosis> ExplainSkippedIteration(const Channel& channel, uint64_t position) {
  const Side ahead = MembersThat(channel, position, [&](const Sequence& sequence) {
    return IterationSkippedAt(sequence, position) != nullptr;
  });
  if (ahead.ranks.empty()) return std::nullopt;
  const SkippedIteration& iteration = *IterationSkippedAt(*ahead.sequence, position);
  const Call& made = iteration.call;
  const Label& counter = made.spec->labels[made.spec->counters[iteration.counter]];
  const Side others = MembersThat(channel, position, [&](const Sequence& sequence) {
    return CounterFrom(*sequence.At(position), counter.source) == iteration.first_missed;
  });
  if (others.ranks.empty() || !HaveCountedTogether(ahead, others, counter.source, position))
    return std::nullopt;
  DriftedCounter drift{others.ranks,
                       *CallRef::At(*others.sequence, position),
                       CallRef(made, *ahead.sequence),
                       counter.name,
                       iteration.first_missed,
                       made.counters[iteration.counter],
                       WhenOf(iteration, *ahead.sequence, *others.sequence)};
  drift.decision = FindDecision(
      {drift.missed, others.ranks, others.sequence->At(position - 1), &made}, drift.when);
  return Suspicion(Kind::kSkipped, std::move(drift), ahead, counter.source);
}

const Frame* LineAt(const Sequence& sequence, uint64_t position) {
  return sequence.At(position)->spec->site->cited();
}

// Whether, before `position`, both have only ever made the two calls one straight after the other.
// Lines that ranks take turns on, such as a root's branch and the others', fail this.
bool HaveKeptOrder(const Side& a, const Side& b, const Frame* first, const Frame* second,
                   uint64_t position) {
  uint32_t rounds = 0;
  bool is_first_due = false;
  for (uint64_t at = position, oldest = OldestRead(a, b, position); at-- > oldest;) {
    for (const Side* side : {&a, &b}) {
      const Frame* line = LineAt(*side->sequence, at);
      if ((line == first) != is_first_due ||
          (line == second) != (LineAt(*a.sequence, at) == second))
        return false;
    }
    rounds += is_first_due;
    is_first_due = LineAt(*a.sequence, at) == second;
  }
  return rounds >= thresholds::kRoundsInStep;
}

std::optional<Diagnosis> ExplainSwappedLines(const Channel& channel, uint64_t position) {
  const Call* before = channel.shared.At(position - 1);
  const Call* after = channel.shared.At(position);
  if (before == nullptr || after == nullptr || !before->spec || !after->spec) return std::nullopt;
  const auto in_order = [&](const Frame* first, const Frame* second) {
    return MembersThat(channel, position, [&](const Sequence& sequence) {
      return LineAt(sequence, position - 1) == first && LineAt(sequence, position) == second;
    });
  };
  const Frame* one = before->spec->site->cited();
  const Frame* other = after->spec->site->cited();
  for (const auto& [first, second] : {std::pair(one, other), std::pair(other, one)}) {
    const Side usual = in_order(first, second);
    const Side swapped = in_order(second, first);
    if (usual.ranks.empty() || swapped.ranks.empty() ||
        !HaveKeptOrder(usual, swapped, first, second, position - 1)) {
      continue;
    }
    const Sequence& theirs = *usual.sequence;
    const SwappedLines swap{usual.ranks, *CallRef::At(theirs, position - 1),
                            *CallRef::At(theirs, position),
                            WhenOf(*theirs.At(position - 1), theirs, *swapped.sequence, position)};
    return Suspicion(Kind::kReordered, swap, swapped, swap.first.site().CitedLine());
  }
  return std::nullopt;
}

}  // namespace

void DriftCheck::Keep(Diagnosis diagnosis, const Channel& channel, const Slip& slip) {
  diagnosis.id = Mix(diagnosis.merges_as, channel.id);
  diagnosis.began_at = diagnosis.order = slip.seen_at;
  diagnosis.concerns.positions = {{channel.id, slip.position}};
  if (const auto known = found_.find(diagnosis.id); known != found_.end()) {
    ++known->second.count;
  } else if (found_.size() < kMaxDrifts) {
    found_.emplace(diagnosis.id, std::move(diagnosis));
  }
}

Diagnoses DriftCheck::Run(const CheckInput& input) {
  std::map<uint64_t, uint64_t> examined_until;
  for (const Channel* channel : input.attempt.notable) {
    if (channel->slips.empty() || !channel->IsChecked()) continue;
    const uint64_t begin = examined_until_[channel->id];
    const uint64_t end = examined_until[channel->id] = std::min(
        channel->compared, channel->divergence ? channel->divergence->position : UINT64_MAX);
    for (const Slip& slip : channel->slips) {
      if (slip.position < begin || slip.position >= end) continue;
      const auto explain =
          slip.type == Slip::Type::kSwappedLines ? ExplainSwappedLines : ExplainSkippedIteration;
      if (auto diagnosis = explain(*channel, slip.position))
        Keep(std::move(*diagnosis), *channel, slip);
    }
  }
  examined_until_ = std::move(examined_until);

  Diagnoses found;
  for (const auto& [id, diagnosis] : found_) {
    if (input.HasHeardOut(diagnosis.began_at, thresholds::kWaitForUnequalCalls))
      found.push_back(diagnosis);
  }
  return found;
}

}  // namespace lockstep
