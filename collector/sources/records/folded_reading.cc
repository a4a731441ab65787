// The steps of a folded stream.
#include "collector/sources/records/stream_reader.h"

namespace lockstep {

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
[[gnu::always_inline]] inline uint64_t StreamReader::Defer(const Kind& kind, uint64_t call_id,
                                                           bool is_open, uint32_t balance) {
  ++deferred_->calls;
  const uint64_t position = used_[*kind.used].next++;
  if (kind.counts_are_folded) facts_->Balances(*kind.sequence, position, balance);
  if (is_open) deferred_->open.push_back({call_id, folded_us_});
  return position;
}

[[gnu::always_inline]] inline void StreamReader::OnFoldedCall(uint32_t id, uint64_t call_id,
                                                              const StepContext& steps,
                                                              std::optional<uint8_t> duration,
                                                              uint32_t balance) {
  if (!duration) folded_us_ = Time(steps.time_us);
  const Kind& kind = kinds_[id];
  if (deferred_ && model_.observer == nullptr &&
      steps_.GoesOn(id, std::span(steps.counters).last(kind.counters), kind.step_counter)) {
    Defer(kind, call_id, !duration, balance);
  } else {
    See(id, call_id, steps, duration, balance);
  }
}

[[gnu::noinline]] void StreamReader::See(uint32_t id, uint64_t call_id, const StepContext& steps,
                                         std::optional<uint8_t> duration, uint32_t balance) {
  const Kind& kind = kinds_[id];
  const Counters counters = CountersOf(std::span(steps.counters).last(kind.counters));
  bool repeats = steps_.See({id, counters}, kind.step_counter, known_steps_);
  if (!kind.used || !kind.observed) {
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
    return facts_->Defers(*kind.sequence, Defer(kind, call_id, !took, balance), entered, took);
  if (kind.counts_are_folded) facts_->Balances(*kind.sequence, kind.sequence->next, balance);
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
