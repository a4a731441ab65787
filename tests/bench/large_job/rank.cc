#include "tests/bench/large_job/rank.h"

#include <algorithm>
#include <utility>

#include "proto/format.h"

namespace lockstep::large_job {
namespace {

constexpr uint64_t kFirstCallUs = 2'000'000;
constexpr uint64_t kCallUs = 10'000;
constexpr uint64_t kHostAheadUs = 25'000;
constexpr uint64_t kDelayUs = 200'000;
constexpr uint64_t kCallsPerSample = 5;
constexpr uint32_t kSlowLine = 60;
// About what fills a sender's table of definitions.
constexpr size_t kExchangesPerEdition = 1200;

}  // namespace

// In a slow step, one rank is late for the first key, and the others wait for it there.
uint64_t Script::EntryUs(uint64_t call, uint32_t rank) const {
  const uint64_t steps =
      call / kCallsPerStep + (call % kCallsPerStep + (rank == kSlowRank) > kFirstKey);
  const uint64_t delays = std::min(steps - std::min(steps, first_slow_step), slow_steps);
  return kFirstCallUs + call * kCallUs + delays * kDelayUs;
}

uint64_t Script::FinishUs(uint64_t call) const { return EntryUs(call, kSlowRank) + kHostAheadUs; }

Rank::Rank(uint32_t rank, uint32_t ranks, uint64_t pace_us, uint64_t turn_us, const Script& script)
    : rank_(rank),
      ranks_(ranks),
      pace_us_(pace_us),
      script_(script),
      step_(StepOf(StageOf(rank))),
      encoder_(ProcessIdOf(rank), DescribeProcess(rank)),
      due_us_(turn_us) {
  pb::Record record;
  *record.mutable_identity() = DescribeIdentity(rank, ranks);
  encoder_.Add(std::move(record));
}

std::optional<uint32_t> Rank::IndexOf(uint64_t call) const {
  using enum Script::Ending;
  if (call / kCallsPerStep < script_.last_step) return call % kCallsPerStep;
  const uint64_t index = call - script_.last_step * kCallsPerStep;
  if (index > (script_.ending == kSkippedKey ? kLastKey : kFirstKey)) return std::nullopt;
  if (rank_ != kCulprit) return index;
  if (script_.ending == kSkippedKey) return index + (index == kLastKey);
  if (script_.ending == kCycle && index >= kGradientNorm) return kGradientNorm + kFirstKey - index;
  return index == kFirstKey ? std::nullopt : std::optional<uint32_t>(index);
}

bool Rank::Finishes(uint64_t call) const {
  using enum Script::Ending;
  const bool is_in_cycle =
      script_.ending == kCycle && rank_ / kRanksPerHost == kCulprit / kRanksPerHost;
  const uint32_t stuck = script_.ending == kSkippedKey ? kLastKey
                         : is_in_cycle                 ? kGradientNorm
                                                       : kFirstKey;
  return call < script_.last_step * kCallsPerStep + stuck;
}

void Rank::RunUntil(uint64_t now_us) {
  for (;;) {
    const std::optional<uint32_t> index = IndexOf(entered_);
    const uint64_t entry_us = index ? script_.EntryUs(entered_, rank_) : kNever;
    const uint64_t finish_us =
        finished_ < entered_ && Finishes(finished_) ? script_.FinishUs(finished_) : kNever;
    if (std::min(entry_us, finish_us) > now_us) return;
    moved_us_ = std::min(entry_us, finish_us);
    if (entry_us < finish_us) {
      Enter(*index, entry_us);
      continue;
    }
    if (finished_ % kCallsPerSample == 2)
      Sample(100 + finished_ * 7 % 31, kCallsPerSample * kCallUs);
    encoder_.Finish(++finished_, finish_us);
  }
}

void Rank::Enter(uint32_t index, uint64_t time_us) {
  for (uint32_t id = 0; entered_ == 0 && id < kGroups; ++id) {
    pb::Record record;
    *record.mutable_group() = DescribeGroup(static_cast<GroupId>(id), rank_, ranks_);
    encoder_.Add(std::move(record));
  }
  if (rank_ == kSlowRank && entered_ > 0 &&
      time_us > script_.EntryUs(entered_ - 1, rank_) + kCallUs)
    Sample(kSlowLine, kDelayUs - kHostAheadUs);
  const Call& call = step_[index];
  const uint64_t position = positions_[{call.group, call.operation == "send", call.peer}]++;
  const auto [kind, is_new] = kinds_.try_emplace({call.line, call.count, call.key});
  if (is_new || call.group == kExpert) {
    pb::CallKind definition = KindOf(call, rank_, position);
    definition.set_site(SiteAt(call.line));
    kind->second = encoder_.DefineKind(std::move(definition));
  }
  if (call.group == kExpert) exchanges_.push_back(position);
  const std::array counters{call.iteration, static_cast<int64_t>(entered_++ / kCallsPerStep)};
  encoder_.Enter(kind->second, position, time_us,
                 std::span(counters).last(call.inner_loop.empty() ? 1 : 2));
}

void Rank::Sample(uint32_t line, uint64_t time_us) {
  pb::Samples samples;
  samples.set_interval_ms(kCallsPerSample * kCallUs / 1000);
  pb::Samples::Sum& sum = *samples.add_sums();
  sum.set_time_ms(time_us / 1000);
  sum.set_site(SiteAt(line));
  encoder_.AddSamples(std::move(samples));
}

StreamEncoder::SiteId Rank::SiteAt(uint32_t line) {
  const auto [site, is_new] = sites_.try_emplace(line);
  if (is_new) site->second = encoder_.DefineSite(StackAt(line));
  return site->second;
}

// It reports when a sender would: in its host's turn, and once when it has come to a stand.
std::optional<Rank::Report> Rank::Poll(uint64_t now_us) {
  RunUntil(now_us);
  const uint64_t stuck_us = moved_us_ + kReportStandstillAfterMs * 1000;
  const bool is_newly_stuck = finished_ < entered_ && reported_us_ < stuck_us && now_us >= stuck_us;
  if (now_us < due_us_ && !is_newly_stuck) return std::nullopt;
  while (due_us_ <= now_us) due_us_ += pace_us_;
  reported_us_ = now_us;
  return Cut(now_us);
}

// The collector answers the first batch by asking it to fold.
Rank::Report Rank::Cut(uint64_t now_us) {
  log_.Add(encoder_.Take(now_us));
  if (!folded_) folded_.emplace(log_);
  const BatchLog& sent = folded_->CatchUp(log_);
  exchanges_defined_ += exchanges_.size();
  if (exchanges_defined_ > kExchangesPerEdition) {
    encoder_.ForgetDefinitions();
    sites_.clear();
    kinds_.clear();
    exchanges_defined_ = 0;
  }
  return {sent.at(sent.end() - 1).bytes, std::exchange(exchanges_, {})};
}

std::optional<pb::Batch> Rank::Heartbeat(uint64_t now_us) const {
  if (encoder_.has_records() || !folded_) return std::nullopt;
  pb::Batch last;
  last.ParseFromString(folded_->log().at(log_.end() - 1).bytes);
  pb::Batch batch;
  batch.set_edition(last.edition());
  batch.set_next_sequence(entered_ + 1);
  batch.set_time_us(now_us);
  return batch;
}

}  // namespace lockstep::large_job
