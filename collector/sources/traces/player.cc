#include "collector/sources/traces/player.h"

#include <algorithm>

#include "collector/model/model.h"
#include "collector/sources/common/notices.h"
#include "collector/sources/traces/clocks.h"
#include "collector/sources/traces/merger.h"
#include "proto/folded_steps.h"
#include "proto/stream_decoder.h"

namespace lockstep {
namespace {

// As often as a live collector checks.
constexpr Micros kCheckInterval = 25 * kMillisecond;
// A check takes time for each process, so a file of many processes and many empty blocks would take
// quadratic time. Heartbeats alone earn a real job many times the checks that it needs.
constexpr uint64_t kProcessChecksPerByte = 32;
constexpr uint64_t kFreeProcessChecks = 10'000;

}  // namespace

RunPlayer::RunPlayer(const TraceRun& run, const Settings& overrides, Engine& engine,
                     Progress& progress)
    : run_(run),
      overrides_(overrides),
      engine_(engine),
      progress_(progress),
      earlier_processes_(engine.model().processes_seen),
      clock_leads_(MeasureClockLeads(run.senders)),
      check_allowance_(kFreeProcessChecks) {}

void RunPlayer::Play() {
  engine_.BeginRun(run_.collectors.empty());
  engine_.Configure(overrides_);
  Merge(run_.collectors, 0);
  // Senders' files come last, to add only what the collectors never received.
  Merge(run_.senders, kCheckInterval);
  const auto is_damaged = [](const TraceStream* stream) { return !stream->damage().empty(); };
  if (std::ranges::any_of(run_.collectors, is_damaged)) engine_.NoteDamage();
  engine_.Conclude();
}

// Hosts' clocks only pace the reading, so that no rank's calls pile up. No check compares them.
void RunPlayer::Merge(const std::vector<TraceStream*>& streams, Micros check_interval) {
  std::vector<TraceStream*> with_blocks;
  for (TraceStream* stream : streams) {
    if (has_block_.contains(stream) ? has_block_[stream] : Advance(*stream))
      with_blocks.push_back(stream);
  }
  BlockMerger merger(with_blocks, clock_leads_);
  uint64_t checked_at = 0;
  while (const BlockMerger::Item* item = merger.Next()) {
    const bool is_preamble = item->block.has_settings() && item->block.time_us() == 0;
    engine_.SetTime(static_cast<Micros>(std::min(item->time_us, kLatestTime)));
    Apply(item->block, item->is_collectors);
    NoteRead(item->bytes_after);
    if (item->has_damage_after && !item->is_collectors) engine_.NoteLoss(last_process_);
    if (!is_preamble && item->next_us - checked_at >= static_cast<uint64_t>(check_interval)) {
      Check();
      checked_at = item->next_us;
    }
  }
}

bool RunPlayer::Advance(TraceStream& stream) {
  const bool has_block = stream.Advance();
  NoteRead(stream.advanced_bytes());
  return has_block;
}

void RunPlayer::NoteRead(uint64_t bytes) {
  progress_.Advance(bytes);
  check_allowance_ += bytes * kProcessChecksPerByte;
}

void RunPlayer::Check() {
  const size_t cost = std::min<size_t>(engine_.model().processes.size(),
                                       engine_.model().processes_seen - earlier_processes_);
  if (cost > check_allowance_) return;
  check_allowance_ -= cost;
  engine_.Check();
}

void RunPlayer::Apply(const pb::Block& block, bool is_collectors) {
  if (block.has_settings()) Configure(block.settings());
  for (const std::string& batch : block.batches()) Feed(batch, is_collectors);
  ApplyNotices(block, engine_);
}

void RunPlayer::Configure(const pb::Settings& stored) {
  Settings settings = overrides_;
  if (settings.stall_after == 0) {
    settings.stall_after =
        static_cast<Micros>(std::min(stored.stall_after_ms() * 1000, kLatestTime));
  }
  const auto& ignored = stored.ignored_sites();
  settings.ignored_sites.insert(settings.ignored_sites.end(), ignored.begin(), ignored.end());
  const auto& idle = stored.idle_sites();
  settings.idle_sites.insert(settings.idle_sites.end(), idle.begin(), idle.end());
  engine_.Configure(std::move(settings));
}

// NOLINTNEXTLINE(misc-no-recursion): a sender's batch leads no further.
void RunPlayer::Feed(const std::string& bytes, bool is_collectors) {
  pb::Batch batch;
  // A sender's own file has the times and counts that it folded for the collector.
  if (is_collectors && !run_.senders.empty() && batch.ParseFromString(bytes) &&
      IsFolded(batch.edition())) {
    batch.set_number(batch.number() + 1);
    FillFromSender(batch);
  }
  const Engine::Receipt receipt = engine_.Ingest(bytes);
  last_process_ = receipt.process_id;
  if (receipt.outcome != Engine::Receipt::Outcome::kOutOfTurn || !batch.ParseFromString(bytes)) {
    return;
  }
  if (is_collectors) FillFromSender(batch);
  MarkAfterLoss(batch);
  engine_.Ingest(batch.SerializeAsString());
}

// What a collector's file has lost may be whole in the sender's own.
// NOLINTNEXTLINE(misc-no-recursion)
void RunPlayer::FillFromSender(const pb::Batch& next) {
  const auto sender = run_.sender_of_process.find(next.process_id());
  if (sender == run_.sender_of_process.end()) return;
  TraceStream& stream = *sender->second;
  const auto [entry, is_new] = has_block_.try_emplace(&stream);
  bool& has_block = entry->second;
  if (is_new) has_block = Advance(stream);
  for (pb::Batch batch; has_block; has_block = Advance(stream)) {
    for (const std::string& bytes : stream.block().batches()) {
      if (batch.ParseFromString(bytes) && batch.number() >= next.number()) return;
      Feed(bytes, false);
    }
  }
}

}  // namespace lockstep
