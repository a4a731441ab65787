#include "proto/stream_folder.h"

#include <algorithm>
#include <utility>

namespace lockstep {
namespace {

// Two minutes of them at 8 a second, since a collector may be that far behind when a job starts.
constexpr size_t kExchangesKept = 1024;
constexpr size_t kMostOpenCalls = 16384;

uint32_t GroupOf(const FoldedDefinition& kind) { return kind.record.call_kind().channel().group(); }

// Checks relate most records to the times of the calls around them.
bool NeedsTimes(const pb::Record& record) {
  return !record.has_blocked() && !record.has_stream_progress() && !record.has_host_evidence() &&
         !record.has_position() && !record.has_stacks();
}

}  // namespace

EncodedBatch StreamFolder::Fold(const std::string& bytes) {
  pb::Batch original;
  original.ParseFromString(bytes);
  batch_ = {original.number(), original.next_sequence()};
  if (original.has_process()) {
    process_ = original.process();
    for (const pb::Record& record : state_.StartChapter())
      batch_.restated.insert(record.SerializeAsString());
  }
  if (writer_.IsChapterDue(original.process_id(), original.time_us()))
    writer_.StartChapter(process_, original.time_us(), state_.StartChapter());

  decoder_.Read(original, *this);
  batch_.items.emplace_back(stopwatch_.Take());
  next_sequence_ = original.next_sequence();
  for (const Item& item : batch_.items) std::visit([&](const auto& each) { Write(each); }, item);
  WriteProgress();
  for (pb::Record& answer : std::exchange(answers_, {})) writer_.Add(std::move(answer));

  // Only so that the state lets go of what is passing.
  pb::Recap unsent;
  state_.Repeat(original.number(), unsent);
  return writer_.Take(original);
}

void StreamFolder::SendCounts(uint64_t position) {
  for (const auto& [at, kind] : exchanges_) {
    if (at != position || answers_.size() == kExchangesKept) continue;
    pb::ExchangeCounts& counts = *answers_.emplace_back().mutable_exchange_counts();
    counts.set_group(kind->channel().group());
    counts.set_position(position);
    *counts.mutable_send_counts() = kind->send_counts();
    *counts.mutable_receive_counts() = kind->receive_counts();
    if (kind->has_shape()) *counts.mutable_shape() = kind->shape();
  }
}

void StreamFolder::OnChapter(const pb::Process& /*process*/, bool /*resumed*/) {
  frames_.clear();
  sites_.clear();
  kinds_.clear();
  writer_.ForgetDefinitionsIfMany();
}

void StreamFolder::OnRecord(const pb::Record& record) {
  if (record.has_frame()) return frames_.push_back(writer_.Define(record, {}));
  if (record.has_site()) {
    std::vector<Definition> frames;
    for (const uint32_t frame : record.site().frames()) frames.push_back(frames_[frame]);
    pb::Record site;
    site.mutable_site();
    return sites_.push_back(writer_.Define(std::move(site), std::move(frames)));
  }
  if (record.has_call_kind()) return OnKind(record);
  if (record.has_samples()) return OnSamples(record.samples());
  if (!batch_.restated.empty() && batch_.restated.erase(record.SerializeAsString()) > 0) return;
  // From here on, an equal record may be news.
  batch_.restated.clear();
  Note(record);
  state_.Remember(record, batch_.number);
  batch_.needs_times |= NeedsTimes(record);
  batch_.items.emplace_back(record);
}

void StreamFolder::OnKind(pb::Record record) {
  pb::CallKind& definition = *record.mutable_call_kind();
  Kind& kind = kinds_.emplace_back();
  const auto [rank, size] = rank_and_size_[definition.channel().group()];
  if (size > 0 && !definition.has_count() && std::cmp_equal(definition.send_counts_size(), size) &&
      std::cmp_equal(definition.receive_counts_size(), size) &&
      definition.channel().type() == pb::Channel::COLLECTIVE) {
    kind.ragged = std::make_shared<pb::CallKind>(definition);
    kind.balance = BalanceOf(rank, {definition.send_counts().data(), size},
                             {definition.receive_counts().data(), size});
    definition.clear_send_counts();
    definition.clear_receive_counts();
    definition.clear_shape();
    definition.set_counts_are_folded(true);
  }
  for (const pb::Label& label : definition.labels()) {
    if (label.value_case() != pb::Label::VALUE_NOT_SET) continue;
    kind.outer_loop = std::hash<std::string>{}(label.name());
    kind.may_count_epochs =
        label.name().starts_with('e') || label.name().find("epoch") != std::string::npos;
  }
  const Definition site = sites_[definition.site()];
  definition.clear_site();
  kind.folded = writer_.Define(std::move(record), {site});
}

void StreamFolder::OnSamples(const pb::Samples& samples) {
  for (const pb::Samples::Sum& sum : samples.sums()) {
    Definition site = sum.has_site() ? sites_[sum.site()] : nullptr;
    // The host has run on, so its stack says nothing of the GPU's work. The call behind that does.
    if (sum.activity() == pb::Samples::DEVICE && !open_.empty())
      site = open_.begin()->second.kind->parts.front();
    const FoldedSample folded{static_cast<uint32_t>(sum.activity()), false, sum.time_ms(),
                              samples.interval_ms()};
    stopwatch_.See(samples.thread(), {folded, std::move(site)});
  }
}

void StreamFolder::Note(const pb::Record& record) {
  if (record.has_group())
    rank_and_size_[record.group().id()] = {record.group().rank(), record.group().size()};
  if (record.has_close_end()) {
    rank_and_size_.erase(record.close_end().group());
    progress_us_.erase(record.close_end().group());
  }
  if (record.has_gap()) open_.clear();
  const auto abandoned = open_.find(record.abandon().sequence());
  if (abandoned == open_.end()) return;
  abandoned->second.has_failed = true;
  if (record.abandon().reason() != pb::Abandon::FAILED) open_.erase(abandoned);
}

void StreamFolder::OnEnter(uint32_t number, uint64_t sequence, uint64_t time_us,
                           std::span<const int64_t> integers) {
  batch_.restated.clear();
  const Kind& kind = kinds_[number];
  const pb::CallKind& definition = kind.folded->record.call_kind();
  const bool is_placed = definition.channel().type() != pb::Channel::UNMATCHED;
  const uint64_t position = is_placed ? state_.ChannelOf(definition.channel()).next++ : 0;
  if (kind.ragged) {
    if (exchanges_.size() == kExchangesKept) exchanges_.pop_front();
    exchanges_.push_back({position, kind.ragged});
  }
  const bool runs = is_placed && definition.completion() != pb::CallKind::CAPTURED;
  const bool is_timed = runs && stopwatch_.Follows(definition.thread());
  if (is_timed) Time(kind, time_us, integers);
  if (runs && definition.completion() == pb::CallKind::OBSERVED) {
    if (open_.size() == kMostOpenCalls) open_.erase(open_.begin());
    open_.emplace(sequence, OpenCall{kind.folded, time_us, is_timed});
  }
  batch_.last_sequence = sequence;
  batch_.items.emplace_back(
      Entry{sequence, time_us, kind.folded, kind.balance, {integers.begin(), integers.end()}});
}

// Only the collector knows where a step begins: at a change of the outermost counter that is no
// epoch's, or, for calls without a counter, at one that comes again.
void StreamFolder::Time(const Kind& kind, uint64_t time_us, std::span<const int64_t> integers) {
  const OpenCall* newest = open_.empty() ? nullptr : &open_.rbegin()->second;
  stopwatch_.EndWait(time_us, newest != nullptr && newest->is_timed && !newest->has_failed &&
                                  newest->kind->record.call_kind().stream() != 0);
  const auto counter = [&](size_t index) {
    return index < integers.size() ? integers[integers.size() - 1 - index] : 0;
  };
  const std::array place{static_cast<int64_t>(kind.outer_loop), counter(0),
                         kind.may_count_epochs ? counter(1) : 0};
  if (std::exchange(loop_place_, place) != place || integers.empty())
    batch_.items.emplace_back(stopwatch_.Take());
  stopwatch_.EndGap(time_us, kind.folded);
}

void StreamFolder::OnFinish(uint64_t sequence, uint64_t time_us) {
  Finish finish{sequence, time_us};
  if (const auto found = open_.extract(sequence)) {
    const OpenCall& call = found.mapped();
    uint64_t& progress_us = progress_us_[GroupOf(*call.kind)];
    if (progress_us > call.entered_us) finish.progress_us = progress_us;
    batch_.durations_us[sequence] =
        time_us - std::min(time_us, std::max(call.entered_us, progress_us));
    progress_us = std::max(progress_us, time_us);
    if (call.is_timed) stopwatch_.Finish(time_us);
  }
  batch_.items.emplace_back(finish);
}

// The newest call keeps its times, since a report may say when a rank last made one.
bool StreamFolder::IsFoldedAway(uint64_t sequence) const {
  return !batch_.needs_times && sequence >= batch_.first_sequence &&
         sequence < batch_.last_sequence && batch_.durations_us.contains(sequence);
}

void StreamFolder::Write(const Entry& entry) {
  const uint64_t kind = writer_.IdOf(*entry.kind);
  writer_.AddCounters(entry.integers);
  if (IsFoldedAway(entry.sequence)) {
    const auto duration = static_cast<char>(Duration::Pack(batch_.durations_us[entry.sequence]));
    writer_.AddWords({kind << 1});
    writer_.AddBytes({&duration, 1});
  } else {
    writer_.AddTimed(FoldedStep::kEnter, kind, entry.time_us);
  }
  if (entry.kind->record.call_kind().counts_are_folded())
    writer_.AddBytes({reinterpret_cast<const char*>(&entry.balance), sizeof entry.balance});
  next_sequence_ = entry.sequence + 1;
}

void StreamFolder::Write(const Finish& finish) {
  if (IsFoldedAway(finish.sequence)) return;
  const uint64_t back = next_sequence_ - 1 - finish.sequence;
  if (finish.progress_us) writer_.AddTimed(FoldedStep::kProgress, back, *finish.progress_us);
  writer_.AddTimed(FoldedStep::kFinish, back, finish.time_us);
}

void StreamFolder::Write(const Stopwatch::Reading& reading) {
  for (const auto& [sum, site] : reading.samples) {
    writer_.AddWords({FoldedWord(FoldedStep::kSample, sum.activity << 1 | sum.beside_calls),
                      sum.time_ms, sum.interval_ms, site ? writer_.IdOf(*site) + 1 : 0});
  }
  const SpentTime& spent = reading.spent;
  if (spent.own_us == 0 && spent.wait_us == 0 && !spent.on_stream) return;
  writer_.AddWords({FoldedWord(FoldedStep::kSpent, spent.on_stream), spent.own_us, spent.wait_us,
                    spent.longest_gap_us,
                    reading.after_longest_gap ? writer_.IdOf(*reading.after_longest_gap) : 0});
}

void StreamFolder::Write(const pb::Record& record) {
  next_sequence_ += record.gap().calls();
  // A wait that is over within the batch has left no trace by its end.
  const uint64_t call = std::max(record.blocked().sequence(), record.stream_progress().sequence());
  if (!batch_.durations_us.contains(call)) writer_.Add(record);
}

// A wait's age counts from when its group last finished a call.
void StreamFolder::WriteProgress() {
  if (batch_.durations_us.empty()) return;
  std::set<uint32_t> groups;
  for (const auto& [sequence, call] : open_) {
    const uint64_t progress_us = progress_us_[GroupOf(*call.kind)];
    if (groups.insert(GroupOf(*call.kind)).second && progress_us > call.entered_us)
      writer_.AddTimed(FoldedStep::kProgress, next_sequence_ - 1 - sequence, progress_us);
  }
}

}  // namespace lockstep
