#include "proto/stream_encoder.h"

#include <algorithm>
#include <utility>

#include "proto/format.h"

namespace lockstep {
namespace {

// Short chapters let old ones be dropped; long ones spread the definitions' cost.
constexpr size_t kMinChapterBytes = size_t{64} << 10;
constexpr size_t kMaxChapterBytes = size_t{2} << 20;
constexpr size_t kChapterBytesPerDefinitionByte = 32;
// A quiet process must not lose its only chapter start when busy ones fill a collector's trace.
constexpr uint64_t kMaxChapterUs = uint64_t{3600} * 1'000'000;

}  // namespace

StreamEncoder::StreamEncoder(uint64_t process_id, pb::Process process)
    : process_id_(process_id), process_(std::move(process)) {
  batch_.set_next_sequence(next_sequence_);
  StartChapter();
}

StreamEncoder::SiteId StreamEncoder::DefineSite(const pb::Stack& stack) {
  Site& site = edition_.sites.emplace_back();
  for (const pb::Frame& frame : stack.frames()) {
    const auto [entry, added] =
        edition_.frame_ids.try_emplace(frame.SerializeAsString(), edition_.frames.size());
    if (added) edition_.frames.emplace_back().definition = frame;
    site.frames.push_back(entry->second);
  }
  return edition_.sites.size() - 1;
}

StreamEncoder::KindId StreamEncoder::DefineKind(pb::CallKind kind) {
  Kind& entry = edition_.kinds.emplace_back();
  entry.counters = std::min<size_t>(
      std::ranges::count(kind.labels(), pb::Label::VALUE_NOT_SET, &pb::Label::value_case),
      kMaxStepCounters);
  entry.definition = std::move(kind);
  return edition_.kinds.size() - 1;
}

void StreamEncoder::ForgetDefinitions() {
  edition_ = {edition_.number + 1};
  if (!batch_.has_process()) StartChapter();
}

uint64_t StreamEncoder::Enter(KindId id, uint64_t position, uint64_t time_us,
                              std::span<const int64_t> integers) {
  Kind& kind = edition_.kinds.at(id);
  if (MustState(kind)) StateKind(kind);
  if (kind.definition.channel().type() != pb::Channel::UNMATCHED) AppendPosition(kind, position);
  AppendCounters(kind.counters, integers);
  AppendWord(StepWord(Step::kEnter, kind.wire_id));
  AppendWord(TimeChange(time_us));
  return next_sequence_++;
}

void StreamEncoder::Finish(uint64_t sequence, uint64_t time_us) {
  if (std::exchange(steps_.next_to_finish, sequence + 1) == sequence) {
    return AppendWord(StepWord(Step::kFinishNext, TimeChange(time_us)));
  }
  AppendWord(StepWord(Step::kOther, (next_sequence_ - 1 - sequence) * 2));
  AppendWord(TimeChange(time_us));
}

void StreamEncoder::AddSamples(pb::Samples samples) {
  for (pb::Samples::Sum& sum : *samples.mutable_sums()) {
    if (!sum.has_site()) continue;
    Site& site = edition_.sites.at(sum.site());
    if (MustState(site)) StateSite(site);
    sum.set_site(site.wire_id);
  }
  pb::Record record;
  *record.mutable_samples() = std::move(samples);
  Append(std::move(record), false);
}

void StreamEncoder::Add(pb::Record record) {
  next_sequence_ += record.gap().calls();
  is_ending_ |= record.has_end() || record.has_exception() || record.has_close();
  state_.Remember(record, next_number_);
  Append(std::move(record), false);
}

EncodedBatch StreamEncoder::Take(uint64_t time_us, uint64_t completion_lag_us) {
  batch_.set_process_id(process_id_);
  batch_.set_number(next_number_);
  batch_.set_time_us(time_us);
  batch_.set_completion_lag_us(completion_lag_us);
  batch_.set_edition(edition_.number);
  AddRecaps();
  EncodedBatch encoded{next_number_++, batch_.has_process(), batch_.SerializeAsString()};
  batch_.Clear();
  batch_.set_next_sequence(next_sequence_);
  steps_ = {next_sequence_};
  open_steps_ = nullptr;
  pending_bytes_ = 0;

  chapter_.bytes += encoded.bytes.size();
  if (encoded.starts_chapter) chapter_.started_us = time_us;
  const size_t limit = std::clamp(chapter_.definition_bytes * kChapterBytesPerDefinitionByte,
                                  kMinChapterBytes, kMaxChapterBytes);
  if (chapter_.bytes >= limit || time_us >= chapter_.started_us + kMaxChapterUs) StartChapter();
  return encoded;
}

void StreamEncoder::AddRecaps() {
  pb::Recap recap;
  if (process_repetition_.Take(next_number_)) *recap.mutable_process() = process_;
  state_.Repeat(next_number_, recap);
  // After the groups that they refer to.
  recap.MergeFrom(std::exchange(repeated_definitions_, {}));
  if (recap.has_process() || recap.records_size() > 0) batch_.set_recap(recap.SerializeAsString());
  batch_.set_empty_before(empty_batches_);
  empty_batches_ = has_records() ? 0 : empty_batches_ + 1;
  // A call says where its channel stands. A process that makes no more must say so itself.
  if (std::exchange(is_ending_, false) ||
      std::ranges::count(Repetition::kIntervals, empty_batches_) > 0) {
    batch_.set_standing(state_.Standing().SerializeAsString());
  }
}

void StreamEncoder::StartChapter() {
  chapter_ = {chapter_.number + 1};
  batch_.set_format(kUnfoldedFormat);
  *batch_.mutable_process() = process_;
  for (pb::Record& record : state_.StartChapter()) Append(std::move(record), true);
}

bool StreamEncoder::MustState(const Definition& definition) const {
  return definition.chapter != chapter_.number || definition.repetition.IsDue(next_number_);
}

void StreamEncoder::StateKind(Kind& kind) {
  Site& site = edition_.sites.at(kind.definition.site());
  if (MustState(site)) StateSite(site);
  pb::Record record;
  *record.mutable_call_kind() = kind.definition;
  record.mutable_call_kind()->set_site(site.wire_id);
  State(kind, edition_.kinds_stated, std::move(record));
  kind.channel = &state_.ChannelOf(kind.definition.channel());
}

void StreamEncoder::StateSite(Site& site) {
  pb::Record site_record;
  pb::Site& definition = *site_record.mutable_site();
  for (const uint32_t index : site.frames) {
    Frame& frame = edition_.frames[index];
    if (MustState(frame)) {
      pb::Record record;
      *record.mutable_frame() = frame.definition;
      State(frame, edition_.frames_stated, std::move(record));
    }
    definition.add_frames(frame.wire_id);
  }
  State(site, edition_.sites_stated, std::move(site_record));
}

// A definition is repeated only when it is used again, so shapes that never recur are sent once.
void StreamEncoder::State(Definition& definition, uint32_t& ids_given, pb::Record record) {
  if (definition.chapter == 0) {
    definition.wire_id = ids_given++;
    definition.repetition = Repetition(next_number_);
  }
  definition.repetition.Take(next_number_);
  record.set_id(definition.wire_id);
  if (std::exchange(definition.chapter, chapter_.number) != chapter_.number) {
    return Append(std::move(record), true);
  }
  pending_bytes_ += record.ByteSizeLong();
  *repeated_definitions_.add_records() = std::move(record);
}

void StreamEncoder::Append(pb::Record record, bool is_definition) {
  const size_t bytes = record.ByteSizeLong();
  pending_bytes_ += bytes;
  if (is_definition) chapter_.definition_bytes += bytes;
  *batch_.add_records() = std::move(record);
  open_steps_ = nullptr;
}

void StreamEncoder::AppendPosition(const Kind& kind, uint64_t position) {
  StreamState::Channel& channel = *kind.channel;
  if (!channel.known || channel.next != position) {
    Append(PositionRecord(kind.definition.channel(), position), true);
  } else if (channel.last_batch != next_number_) {
    AppendWord(StepWord(Step::kOther, position * 2 + 1));
  }
  channel = {position + 1, true, next_number_};
}

void StreamEncoder::AppendCounters(size_t count, std::span<const int64_t> integers) {
  const auto value = [&](size_t counter) {
    const size_t label = count - 1 - counter;
    return label < integers.size() ? integers[label] : 0;
  };
  uint64_t changed = 0;
  for (size_t i = 0; i < count; ++i) changed |= uint64_t{value(i) != steps_.counter(i)} << i;
  if (changed == 0) return;
  AppendWord(StepWord(Step::kCounters, changed));
  for (size_t i = 0; i < count; ++i) {
    const auto previous = static_cast<uint64_t>(std::exchange(steps_.counter(i), value(i)));
    if ((changed >> i & 1) != 0) AppendWord(ZigZag(static_cast<uint64_t>(value(i)) - previous));
  }
}

void StreamEncoder::AppendWord(uint64_t word) {
  if (open_steps_ == nullptr) open_steps_ = batch_.add_records()->mutable_steps();
  const size_t before = open_steps_->size();
  AppendVarint(*open_steps_, word);
  pending_bytes_ += open_steps_->size() - before;
}

uint64_t StreamEncoder::TimeChange(uint64_t time_us) {
  return ZigZag(time_us - std::exchange(steps_.time_us, time_us));
}

}  // namespace lockstep
