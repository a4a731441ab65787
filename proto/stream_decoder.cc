#include "proto/stream_decoder.h"

#include <algorithm>
#include <cstring>
#include <string_view>
#include <utility>

#include "proto/folded_steps.h"
#include "proto/format.h"
#include "proto/steps.h"
#include "proto/stream_state.h"

namespace lockstep {
namespace {

constexpr uint32_t kMaxDefinitions = 1 << 20;

void ReportGap(uint64_t calls, StreamVisitor& visitor) {
  pb::Record record;
  record.mutable_gap()->set_calls(calls);
  visitor.OnRecord(record);
}

}  // namespace

// Of one batch.
struct StreamDecoder::Reading {
  StreamVisitor& visitor;
  StepContext steps;
  std::optional<uint64_t> position;  // Of the next call.
  // A call of an unknown kind has moved an unknown channel, so the batch's later calls are lost
  // too.
  bool is_skipping = false;
};

uint64_t PeekProcessId(std::string_view batch) {
  constexpr char kFixed64 = 1;
  uint64_t id = 0;
  if (batch.size() > sizeof id && batch[0] == (pb::Batch::kProcessIdFieldNumber << 3 | kFixed64))
    std::memcpy(&id, &batch[1], sizeof id);
  return id;
}

void MarkAfterLoss(pb::Batch& batch) {
  // A folded stream repeats nothing, so its reader has to wait for the next chapter.
  if (IsFolded(batch.edition())) return;
  batch.set_after_loss(true);
  pb::Recap recap;
  if (recap.ParseFromString(batch.recap()) && recap.has_process()) {
    *batch.mutable_process() = recap.process();
  }
}

inline std::optional<uint32_t> StreamDecoder::Numbering::Find(uint64_t id) const {
  if (id < in_order_) return id;
  const auto found = others_.find(id);
  return found == others_.end() ? std::nullopt : std::optional(found->second);
}

bool StreamDecoder::Numbering::Add(uint32_t id) {
  const size_t number = in_order_ + others_.size();
  if (number == kMaxDefinitions) return false;
  if (id == number && others_.empty()) {
    ++in_order_;
  } else {
    others_.emplace(id, number);
  }
  return true;
}

StreamDecoder::Result StreamDecoder::Read(const pb::Batch& batch, StreamVisitor& visitor) {
  if (batch.number() < next_number_) return Result::kRepeated;
  const uint64_t missing = batch.number() - next_number_;
  const bool has_begun = process_.has_value();
  if (batch.has_process()) {
    RefuseIfNewer(batch.format(), "the records are");
    if (!has_begun) process_ = batch.process();
  } else if (!has_begun || (!batch.after_loss() && (missing > 0 || !readable_))) {
    return Result::kOutOfTurn;
  }
  const bool missed_records =
      has_begun ? !readable_ || missing > batch.empty_before() : missing > 0;
  has_lost_ |= missed_records && batch.after_loss();
  const bool is_new_edition = !has_begun || batch.edition() != edition_.number;
  if (is_new_edition) {
    edition_ = {batch.edition()};
    visitor.OnChapter(*process_, !has_begun && missed_records);
  }
  next_number_ = batch.number() + 1;
  readable_ = ReadBody(batch, has_begun && missed_records, is_new_edition, visitor);
  return readable_ ? Result::kRead : Result::kMalformed;
}

bool StreamDecoder::ReadBody(const pb::Batch& batch, bool follows_gap, bool is_new_edition,
                             StreamVisitor& visitor) {
  Reading reading{visitor, {batch.next_sequence()}};
  const uint64_t lost_calls =
      batch.next_sequence() - std::min(batch.next_sequence(), next_sequence_);
  next_sequence_ = batch.next_sequence();
  const size_t groups = groups_.size();
  if (has_lost_ && !ReadRecap(batch.recap(), reading)) return false;
  // Calls on a group that is only now heard of were missed.
  if (follows_gap || groups_.size() > groups) ReportGap(lost_calls, visitor);
  if ((follows_gap || is_new_edition) && !ReadRecap(batch.opening(), reading)) return false;
  for (const pb::Record& record : batch.records()) {
    if (!ReadRecord(record, reading)) return false;
  }
  return !has_lost_ || ReadRecap(batch.standing(), reading);
}

bool StreamDecoder::ReadRecap(const std::string& bytes, Reading& reading) {
  // A new collector reads one of these for every rank, with all of its definitions.
  google::protobuf::Arena arena;
  pb::Recap& recap = *google::protobuf::Arena::CreateMessage<pb::Recap>(&arena);
  return recap.ParseFromString(bytes) &&
         std::ranges::all_of(recap.records(),
                             [&](const pb::Record& record) { return ReadRecord(record, reading); });
}

bool StreamDecoder::ReadRecord(const pb::Record& record, Reading& reading) {
  switch (record.body_case()) {
    case pb::Record::kSteps:
      return !IsFolded(edition_.number) && ReadSteps(record.steps(), reading);
    case pb::Record::kFoldedSteps:
      return reading.visitor.OnFoldedSteps(record.folded_steps(), reading.steps, next_sequence_);
    case pb::Record::kFrame:
      if (edition_.frames.Find(record.id())) return true;
      if (!edition_.frames.Add(record.id())) return false;
      break;
    case pb::Record::kSite:
      return edition_.sites.Find(record.id()) || ReadSite(record, reading.visitor);
    case pb::Record::kCallKind:
      return edition_.kinds.Find(record.id()) || ReadKind(record, reading.visitor);
    case pb::Record::kSamples:
      ReadSamples(record, reading.visitor);
      return true;
    case pb::Record::kGroup:
      groups_.insert(record.group().id());
      break;
    case pb::Record::kGap:
      next_sequence_ += record.gap().calls();
      break;
    default:
      break;
  }
  reading.visitor.OnRecord(record);
  return true;
}

bool StreamDecoder::ReadSite(const pb::Record& record, StreamVisitor& visitor) {
  pb::Record numbered = record;
  for (uint32_t& frame : *numbered.mutable_site()->mutable_frames()) {
    const std::optional<uint32_t> number = edition_.frames.Find(frame);
    if (!number) return has_lost_;
    frame = *number;
  }
  if (!edition_.sites.Add(record.id())) return false;
  visitor.OnRecord(numbered);
  return true;
}

// A sum whose site was lost still says what the time went on.
void StreamDecoder::ReadSamples(const pb::Record& record, StreamVisitor& visitor) {
  const auto keeps_id = [&](const pb::Samples::Sum& sum) {
    return !sum.has_site() || edition_.sites.Find(sum.site()) == sum.site();
  };
  if (std::ranges::all_of(record.samples().sums(), keeps_id)) return visitor.OnRecord(record);
  pb::Record numbered = record;
  for (pb::Samples::Sum& sum : *numbered.mutable_samples()->mutable_sums()) {
    if (const auto number = sum.has_site() ? edition_.sites.Find(sum.site()) : std::nullopt) {
      sum.set_site(*number);
    } else {
      sum.clear_site();
    }
  }
  visitor.OnRecord(numbered);
}

bool StreamDecoder::ReadKind(const pb::Record& record, StreamVisitor& visitor) {
  const pb::CallKind& kind = record.call_kind();
  const pb::Channel& channel = kind.channel();
  const std::optional<uint32_t> site = edition_.sites.Find(kind.site());
  if (!site || (has_lost_ && !groups_.contains(channel.group()))) return has_lost_;
  const uint32_t counters =
      std::ranges::count(kind.labels(), pb::Label::VALUE_NOT_SET, &pb::Label::value_case);
  if (counters > kMaxStepCounters || !edition_.kinds.Add(record.id())) return false;
  if (!IsFolded(edition_.number)) {
    edition_.kind_details.push_back(
        {counters, channel.group(), channel.type(), channel.peer(), channel.tag()});
  }
  if (*site == kind.site()) {
    visitor.OnRecord(record);
  } else {
    pb::Record numbered = record;
    numbered.mutable_call_kind()->set_site(*site);
    visitor.OnRecord(numbered);
  }
  return true;
}

bool StreamDecoder::ReadSteps(const std::string& bytes, Reading& reading) {
  std::string_view words = bytes;
  StepContext& steps = reading.steps;
  while (!words.empty()) {
    uint64_t word = 0;
    if (!TakeVarint(words, word)) return false;
    const uint64_t operand = word >> kStepBits;
    switch (static_cast<Step>(word % (1 << kStepBits))) {
      case Step::kEnter:
        if (!TakeTime(words, steps) || !Enter(operand, reading)) return false;
        break;
      case Step::kFinishNext:
        steps.time_us += UnZigZag(operand);
        reading.visitor.OnFinish(steps.next_to_finish++, steps.time_us);
        break;
      case Step::kCounters:
        if (!TakeCounters(operand, words, steps)) return false;
        break;
      case Step::kOther:
        if (operand % 2 == 1) {
          if (has_lost_) reading.position = operand / 2;
          break;
        }
        if (!TakeTime(words, steps)) return false;
        steps.next_to_finish = next_sequence_ - 1 - operand / 2;
        reading.visitor.OnFinish(steps.next_to_finish++, steps.time_us);
        break;
    }
  }
  return true;
}

bool StreamDecoder::Enter(uint64_t id, Reading& reading) {
  const uint64_t sequence = next_sequence_++;
  const std::optional<uint32_t> number = edition_.kinds.Find(id);
  if (!number || reading.is_skipping) {
    reading.is_skipping = true;
    if (has_lost_) ReportGap(1, reading.visitor);
    return has_lost_;
  }
  const Kind& kind = edition_.kind_details[*number];
  if (reading.position) {
    pb::Channel channel;
    channel.set_group(kind.group);
    channel.set_type(kind.type);
    channel.set_peer(kind.peer);
    channel.set_tag(kind.tag);
    reading.visitor.OnRecord(PositionRecord(channel, *reading.position));
    reading.position.reset();
  }
  reading.visitor.OnEnter(*number, sequence, reading.steps.time_us,
                          std::span(reading.steps.counters).last(kind.counters));
  return true;
}

}  // namespace lockstep
