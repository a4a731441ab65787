// The steps of a folded stream.
#include "collector/sources/records/stream_reader.h"

namespace lockstep {
namespace {

bool HasCounters(const KnownStep::Call& call, int64_t step, const StepContext& steps) {
  const std::span integers = std::span(steps.counters).last(call.layout.counters);
  const size_t step_index = call.layout.step_counter.value_or(kMaxCounters);
  int64_t difference = 0;
  for (size_t i = 0; i < std::min(integers.size(), kMaxCounters); ++i)
    difference |= integers[i] ^ (i == step_index ? step : call.counters[i]);
  return difference == 0;
}

}  // namespace

bool StreamReader::OnFoldedSteps(std::string_view words, StepContext& steps,
                                 uint64_t& next_sequence) {
  if (held_.empty()) return StateFolded(words, steps, next_sequence);
  // They cannot be read before the kinds that are held too.
  if (!held_steps_) held_steps_ = std::make_shared<HeldSteps>(HeldSteps{steps, next_sequence});
  held_.emplace_back([this, copy = std::string(words), batch = held_steps_] {
    if (!StateFolded(copy, batch->steps, batch->next_sequence)) facts_->LostCalls(0);
  });
  return true;
}

bool StreamReader::StateFolded(std::string_view words, StepContext& steps,
                               uint64_t& next_sequence) {
  folded_us_ = std::max(folded_us_, process()->now_us);
  const bool is_whole = ReadFoldedSteps(words, steps, next_sequence, *this);
  TellOfDeferred();
  return is_whole;
}

// Returns the call's position.
[[gnu::always_inline]] inline uint64_t StreamReader::Defer(CallLayout layout, uint64_t call_id,
                                                           bool is_open, uint32_t balance) {
  ++deferred_->calls;
  UsedSequence& used = used_[*layout.used];
  const uint64_t position = used.next++;
  if (layout.counts_are_folded) facts_->Balances(*used.sequence, position, balance);
  if (is_open) deferred_->open.push_back({call_id, folded_us_});
  return position;
}

// This loop is what a large job costs its collector. It leaves anything else unread.
std::string_view StreamReader::TakeExpectedCalls(std::string_view words, StepContext& steps,
                                                 uint64_t& next_sequence) {
  if (!deferred_ || model_.observer != nullptr) return words;
  const std::span<const KnownStep::Call> rest = steps_.rest();
  const int64_t step = steps_.value();
  size_t taken = 0;
  uint64_t word = 0;
  for (std::string_view ahead = words; taken < rest.size() && TakeVarint(ahead, word);
       words = ahead) {
    if (word == FoldedWord(FoldedStep::kCounters, word >> 4)) {
      if (!TakeCounters(word >> 4, ahead, steps)) break;
      continue;
    }
    const KnownStep::Call& call = rest[taken];
    const bool is_open = word != uint64_t{call.kind} << 1;
    if ((is_open && word != FoldedWord(FoldedStep::kEnter, call.kind)) ||
        !HasCounters(call, step, steps))
      break;
    if (is_open) {
      if (!TakeTime(ahead, steps)) break;
      folded_us_ = Time(steps.time_us);
    } else if (uint8_t duration = 0; !TakeFixed(ahead, duration)) {
      break;
    }
    uint32_t balance = 0;
    if (call.layout.counts_are_folded && !TakeFixed(ahead, balance)) break;
    Defer(call.layout, next_sequence + taken++, is_open, balance);
  }
  steps_.Pass(taken);
  next_sequence += taken;
  return words;
}

void StreamReader::OnFoldedCall(uint32_t id, uint64_t call_id, const StepContext& steps,
                                std::optional<uint8_t> duration, uint32_t balance) {
  if (!duration) folded_us_ = Time(steps.time_us);
  const Kind& kind = kinds_[id];
  const Counters counters = CountersOf(std::span(steps.counters).last(kind.layout.counters));
  bool repeats = steps_.See({id, kind.layout, counters}, known_steps_);
  if (!kind.layout.used || !kind.observed) {
    steps_.Break();
    repeats = false;
  }
  if (steps_.has_begun_step())
    step_length_us_ = folded_us_ - std::exchange(step_began_us_, folded_us_);
  const bool defers = (deferred_ && repeats) || (MayDefer() && BeginDeferring(call_id, repeats));
  if (kind.sequence == nullptr) return facts_->EntersUnplaced(kind.unplaced);

  const EnteredCall entered = EnteredAs(kind, call_id, folded_us_, counters, true);
  const std::optional<Micros> took =
      duration ? std::optional<Micros>(Duration::Unpack(*duration)) : std::nullopt;
  if (defers)
    return facts_->Defers(*kind.sequence, Defer(kind.layout, call_id, !took, balance), entered,
                          took);
  if (kind.layout.counts_are_folded) facts_->Balances(*kind.sequence, kind.sequence->next, balance);
  if (!took) return facts_->Enters(*kind.sequence, entered);
  facts_->Passes(*kind.sequence, entered, *took);
}

void StreamReader::OnProgress(uint64_t call_id, uint64_t time_us) {
  Deferred::OpenCall* open = FindDeferred(call_id);
  if (open == nullptr) return facts_->Progresses(call_id, Time(time_us));
  open->progress_us = Time(time_us);
}

void StreamReader::OnSpent(const SpentTime& spent) {
  Lap part{Time(spent.own_us), Time(spent.wait_us)};
  if (spent.longest_gap_us > 0 && HasKind(spent.after_longest_gap)) {
    part.longest_gap = Time(spent.longest_gap_us);
    part.after_longest_gap = kinds_[spent.after_longest_gap].spec;
  }
  facts_->Spent(part, spent.on_stream);
}

void StreamReader::OnSample(const FoldedSample& sample) {
  if (sample.activity > pb::Samples::Activity_MAX) return;
  const auto micros = [](uint64_t time_ms) {
    return static_cast<uint32_t>(time_ms) * kMillisecond;
  };
  // The two enumerations are in one order.
  facts_->WasSeenToSpend(
      {static_cast<Sample::Activity>(sample.activity), micros(sample.time_ms),
       sample.site_after - 1 < sites_.size() ? sites_[sample.site_after - 1] : Interned<Site>()},
      sample.beside_calls, micros(sample.interval_ms));
}

}  // namespace lockstep
