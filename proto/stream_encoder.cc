#include "proto/stream_encoder.h"

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "proto/format.h"

namespace lockstep {
namespace {

// Short chapters confine damage and let old ones be dropped; long ones spread the definitions'
// cost.
constexpr size_t kMinChapterBytes = size_t{64} << 10;
constexpr size_t kMaxChapterBytes = size_t{2} << 20;
constexpr size_t kChapterBytesPerDefinitionByte = 16;
// A quiet process must not lose its only chapter start when busy ones fill a collector's trace.
constexpr uint64_t kMaxChapterUs = uint64_t{3600} * 1'000'000;
constexpr size_t kClosedGroupsKept = 64;

std::optional<uint32_t> GroupOf(const pb::Record& record) {
  switch (record.body_case()) {
    case pb::Record::kGroup:
      return record.group().id();
    case pb::Record::kJoin:
      return record.join().group();
    case pb::Record::kClose:
      return record.close().group();
    default:
      return std::nullopt;
  }
}

}  // namespace

StreamEncoder::StreamEncoder(uint64_t process_id, pb::Process process)
    : process_id_(process_id), process_(std::move(process)) {
  StartChapter();
}

StreamEncoder::ChannelKey StreamEncoder::KeyOf(const pb::Channel& channel) {
  return {channel.group(), channel.type(), channel.peer(), channel.tag()};
}

StreamEncoder::SiteId StreamEncoder::DefineSite(const pb::Stack& stack) {
  Site& site = sites_.emplace_back();
  for (const pb::Frame& frame : stack.frames()) {
    const auto [entry, added] = frame_ids_.try_emplace(frame.SerializeAsString(), frames_.size());
    if (added) frames_.push_back({frame});
    site.frames.push_back(entry->second);
  }
  return sites_.size() - 1;
}

StreamEncoder::KindId StreamEncoder::DefineKind(pb::CallKind kind) {
  Kind& entry = kinds_.emplace_back();
  entry.previous_integers.resize(std::ranges::count_if(kind.labels(), [](const pb::Label& label) {
    return label.value_case() == pb::Label::VALUE_NOT_SET;
  }));
  entry.definition = std::move(kind);
  return kinds_.size() - 1;
}

void StreamEncoder::ForgetDefinitions() {
  frames_.clear();
  frame_ids_.clear();
  sites_.clear();
  kinds_.clear();
  if (!batch_.has_process()) StartChapter();
}

uint64_t StreamEncoder::Enter(KindId id, uint64_t position, uint64_t time_us,
                              std::span<const int64_t> integers) {
  Kind& kind = kinds_.at(id);
  if (kind.wire_id == kUndefined) {
    pb::Record record;
    *record.mutable_call_kind() = kind.definition;
    record.mutable_call_kind()->set_site(WireSite(kind.definition.site()));
    Append(std::move(record), true);
    kind.wire_id = chapter_.kinds++;
    kind.channel = &channels_[KeyOf(kind.definition.channel())];
    std::ranges::fill(kind.previous_integers, 0);
  }
  if (kind.definition.channel().type() != pb::Channel::UNMATCHED) {
    if (!kind.channel->known || kind.channel->next != position) {
      AppendPosition(KeyOf(kind.definition.channel()), position);
    }
    *kind.channel = {position + 1, true};
  }
  AppendStep(uint64_t{kind.wire_id} * 2, time_us);
  for (size_t i = 0; i < kind.previous_integers.size(); ++i) {
    const int64_t value = i < integers.size() ? integers[i] : 0;
    const int64_t previous = std::exchange(kind.previous_integers[i], value);
    open_steps_->add_words(ZigZag(static_cast<uint64_t>(value) - static_cast<uint64_t>(previous)));
    pending_bytes_ += 2;
  }
  return next_sequence_++;
}

void StreamEncoder::Finish(uint64_t sequence, uint64_t time_us) {
  AppendStep((next_sequence_ - 1 - sequence) * 2 + 1, time_us);
}

void StreamEncoder::Add(pb::Record record) {
  if (record.has_gap()) {
    next_sequence_ += record.gap().calls();
    for (auto& [key, channel] : channels_) channel.known = false;
  } else if (record.has_position()) {
    channels_[KeyOf(record.position().channel())] = {record.position().next(), true};
  }
  Remember(record);
  Append(std::move(record), false);
}

EncodedBatch StreamEncoder::Take(uint64_t time_us, uint64_t completion_lag_us) {
  batch_.set_process_id(process_id_);
  batch_.set_number(next_number_);
  batch_.set_time_us(time_us);
  batch_.set_completion_lag_us(completion_lag_us);
  EncodedBatch encoded{next_number_++, batch_.has_process(), batch_.SerializeAsString()};
  batch_.Clear();
  open_steps_ = nullptr;
  pending_bytes_ = 0;

  chapter_.bytes += encoded.bytes.size();
  if (encoded.starts_chapter) chapter_.started_us = time_us;
  const size_t limit = std::clamp(chapter_.definition_bytes * kChapterBytesPerDefinitionByte,
                                  kMinChapterBytes, kMaxChapterBytes);
  if (chapter_.bytes >= limit || time_us >= chapter_.started_us + kMaxChapterUs) StartChapter();
  return encoded;
}

void StreamEncoder::StartChapter() {
  chapter_ = {};
  for (Frame& frame : frames_) frame.wire_id = kUndefined;
  for (Site& site : sites_) site.wire_id = kUndefined;
  for (Kind& kind : kinds_) kind.wire_id = kUndefined;
  ForgetClosedGroups();

  batch_.set_format(kFormatVersion);
  *batch_.mutable_process() = process_;
  batch_.set_next_sequence(next_sequence_);
  // Groups, then positions, then the rest: a Close says where the process stopped calling.
  for (const pb::Record& record : restated_) {
    if (!record.has_close()) Append(record, true);
  }
  if (std::ranges::any_of(channels_, [](const auto& entry) { return !entry.second.known; })) {
    pb::Record gap;
    gap.mutable_gap();
    Append(std::move(gap), true);
  }
  for (const auto& [key, channel] : channels_) {
    if (channel.known && channel.next > 0) AppendPosition(key, channel.next);
  }
  for (const pb::Record& record : restated_) {
    if (record.has_close()) Append(record, true);
  }
}

void StreamEncoder::Remember(const pb::Record& record) {
  switch (record.body_case()) {
    case pb::Record::kJoinEnd:
      std::erase_if(restated_, [&](const pb::Record& old) {
        return old.has_join() && old.join().group() == record.join_end().group();
      });
      break;
    case pb::Record::kIdentity:
    case pb::Record::kRunState:
    case pb::Record::kException:
      if (auto old = std::ranges::find(restated_, record.body_case(), &pb::Record::body_case);
          old != restated_.end()) {
        *old = record;
        break;
      }
      [[fallthrough]];
    case pb::Record::kGroup:
    case pb::Record::kJoin:
    case pb::Record::kClose:
    case pb::Record::kLimitation:
      restated_.push_back(record);
      break;
    default:
      break;
  }
}

void StreamEncoder::ForgetClosedGroups() {
  std::vector<uint32_t> closed;
  for (const pb::Record& record : restated_) {
    if (record.has_close()) closed.push_back(record.close().group());
  }
  if (closed.size() <= kClosedGroupsKept) return;
  const std::set<uint32_t> forgotten(closed.begin(), closed.end() - kClosedGroupsKept);
  std::erase_if(restated_, [&](const pb::Record& record) {
    const std::optional<uint32_t> group = GroupOf(record);
    return group && forgotten.contains(*group);
  });
  std::erase_if(channels_,
                [&](const auto& entry) { return forgotten.contains(std::get<0>(entry.first)); });
}

void StreamEncoder::Append(pb::Record record, bool is_definition) {
  const size_t bytes = record.ByteSizeLong();
  pending_bytes_ += bytes;
  if (is_definition) chapter_.definition_bytes += bytes;
  *batch_.add_records() = std::move(record);
  open_steps_ = nullptr;
}

void StreamEncoder::AppendPosition(const ChannelKey& key, uint64_t next) {
  pb::Record record;
  record.mutable_position()->set_next(next);
  pb::Channel& channel = *record.mutable_position()->mutable_channel();
  channel.set_group(std::get<0>(key));
  channel.set_type(static_cast<pb::Channel::Type>(std::get<1>(key)));
  channel.set_peer(std::get<2>(key));
  channel.set_tag(std::get<3>(key));
  Append(std::move(record), true);
}

uint32_t StreamEncoder::WireSite(SiteId id) {
  Site& site = sites_.at(id);
  if (site.wire_id != kUndefined) return site.wire_id;
  pb::Record site_record;
  pb::Site& definition = *site_record.mutable_site();
  for (const uint32_t index : site.frames) {
    Frame& frame = frames_[index];
    if (frame.wire_id == kUndefined) {
      pb::Record record;
      *record.mutable_frame() = frame.definition;
      Append(std::move(record), true);
      frame.wire_id = chapter_.frames++;
    }
    definition.add_frames(frame.wire_id);
  }
  Append(std::move(site_record), true);
  return site.wire_id = chapter_.sites++;
}

void StreamEncoder::AppendStep(uint64_t head, uint64_t time_us) {
  if (open_steps_ == nullptr) open_steps_ = batch_.add_records()->mutable_steps();
  open_steps_->add_words(head);
  open_steps_->add_words(ZigZag(time_us - std::exchange(chapter_.step_time_us, time_us)));
  pending_bytes_ += 5;
}

}  // namespace lockstep
