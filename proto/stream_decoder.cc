#include "proto/stream_decoder.h"

#include <algorithm>
#include <string>

#include "proto/format.h"

namespace lockstep {

StreamDecoder::Result StreamDecoder::Read(const pb::Batch& batch, StreamVisitor& visitor) {
  if (batch.number() < next_number_) return Result::kRepeated;
  const bool in_turn = batch.number() == next_number_ && (readable_ || next_number_ == 0);
  if (batch.has_process()) {
    if (batch.format() > kFormatVersion) {
      throw InputError("the records are in format " + std::to_string(batch.format()) +
                       ", and this lockstep reads up to format " + std::to_string(kFormatVersion) +
                       "; use a newer lockstep");
    }
    *this = {};
    next_sequence_ = batch.next_sequence();
    visitor.OnChapter(batch.process(), !in_turn);
  } else if (!in_turn || !readable_) {
    return Result::kOutOfTurn;
  }
  next_number_ = batch.number() + 1;
  readable_ = std::ranges::all_of(
      batch.records(), [&](const pb::Record& record) { return ReadRecord(record, visitor); });
  return readable_ ? Result::kRead : Result::kMalformed;
}

bool StreamDecoder::ReadRecord(const pb::Record& record, StreamVisitor& visitor) {
  switch (record.body_case()) {
    case pb::Record::kSteps: {
      const auto& words = record.steps().words();
      return ReadSteps({words.data(), static_cast<size_t>(words.size())}, visitor);
    }
    case pb::Record::kFrame:
      ++frame_count_;
      break;
    case pb::Record::kSite:
      for (const uint32_t frame : record.site().frames()) {
        if (frame >= frame_count_) return false;
      }
      ++site_count_;
      break;
    case pb::Record::kCallKind: {
      if (record.call_kind().site() >= site_count_) return false;
      Kind& kind = kinds_.emplace_back();
      kind.first_integer = integers_.size();
      for (const pb::Label& label : record.call_kind().labels()) {
        if (label.value_case() == pb::Label::VALUE_NOT_SET) ++kind.integer_count;
      }
      integers_.resize(integers_.size() + kind.integer_count);
      break;
    }
    case pb::Record::kGap:
      next_sequence_ += record.gap().calls();
      break;
    default:
      break;
  }
  visitor.OnRecord(record);
  return true;
}

bool StreamDecoder::ReadSteps(std::span<const uint64_t> words, StreamVisitor& visitor) {
  while (words.size() >= 2) {
    const uint64_t operand = words[0] / 2;
    const bool finished = words[0] % 2 == 1;
    step_time_us_ += UnZigZag(words[1]);
    words = words.subspan(2);
    if (finished) {
      visitor.OnFinish(next_sequence_ - 1 - operand, step_time_us_);
      continue;
    }
    if (operand >= kinds_.size() || words.size() < kinds_[operand].integer_count) return false;
    const auto integers =
        std::span(integers_).subspan(kinds_[operand].first_integer, kinds_[operand].integer_count);
    for (size_t i = 0; i < integers.size(); ++i) {
      integers[i] = static_cast<int64_t>(static_cast<uint64_t>(integers[i]) + UnZigZag(words[i]));
    }
    words = words.subspan(integers.size());
    visitor.OnEnter(operand, next_sequence_++, step_time_us_, integers);
  }
  return words.empty();
}

}  // namespace lockstep
