#include "proto/folded_writer.h"

#include <algorithm>
#include <utility>

#include "proto/member_runs.h"

namespace lockstep {
namespace {

constexpr size_t kMostFoldedKinds = 512;
constexpr size_t kMostFoldedDefinitions = 8192;
constexpr size_t kFoldedBytesPerDefinitionByte = 32;
constexpr size_t kLeastFoldedChapterBytes = size_t{256} << 10;
constexpr size_t kMostFoldedChapterBytes = size_t{1} << 20;
constexpr uint64_t kLongestFoldedChapterUs = uint64_t{1800} * 1'000'000;

}  // namespace

FoldedWriter::Definition FoldedWriter::Define(pb::Record record, std::vector<Definition> parts) {
  record.clear_id();
  std::string key = record.SerializeAsString();
  for (const Definition& part : parts) key += ' ' + std::to_string(part->serial);
  Definition& known = definitions_[key];
  if (!known) {
    kinds_ += record.has_call_kind();
    known = std::make_shared<FoldedDefinition>(
        FoldedDefinition{std::move(record), std::move(parts), next_serial_++});
  }
  return known;
}

void FoldedWriter::ForgetDefinitionsIfMany() {
  if (kinds_ <= kMostFoldedKinds && definitions_.size() <= kMostFoldedDefinitions) return;
  definitions_.clear();
  kinds_ = 0;
  EndEdition();
}

// Each process stretches its chapters by up to twice, or all ranks would start one together.
bool FoldedWriter::IsChapterDue(uint64_t process_id, uint64_t time_us) const {
  const auto stretched = [&](uint64_t limit) { return limit + limit * (process_id % 256) / 256; };
  return chapter_.is_over || time_us >= chapter_.started_us + stretched(kLongestFoldedChapterUs) ||
         chapter_.bytes >=
             stretched(std::clamp(chapter_.definition_bytes * kFoldedBytesPerDefinitionByte,
                                  kLeastFoldedChapterBytes, kMostFoldedChapterBytes));
}

void FoldedWriter::StartChapter(const pb::Process& process, uint64_t time_us,
                                std::vector<pb::Record> standing) {
  chapter_ = {.is_over = false, .started_us = time_us};
  if (edition_.is_over) edition_ = {(edition_.number + 1) | kFirstFoldedEdition};
  batch_.set_format(kFormatVersion);
  *batch_.mutable_process() = process;
  pb::Recap opening;
  for (pb::Record& record : standing) {
    if (record.has_group()) FoldMembers(*record.mutable_group());
    *opening.add_records() = std::move(record);
  }
  opening.MergeFrom(edition_.stated);
  batch_.set_opening(opening.SerializeAsString());
  chapter_.definition_bytes = batch_.opening().size();
}

// NOLINTNEXTLINE(misc-no-recursion): a kind has a site, and that has frames.
uint32_t FoldedWriter::IdOf(FoldedDefinition& definition) {
  if (std::exchange(definition.edition, edition_.number) == edition_.number) return definition.id;
  pb::Record record = definition.record;
  for (const Definition& part : definition.parts) {
    if (record.has_site()) {
      record.mutable_site()->add_frames(IdOf(*part));
    } else {
      record.mutable_call_kind()->set_site(IdOf(*part));
    }
  }
  definition.id = edition_.ids_given[record.body_case()]++;
  record.set_id(definition.id);
  chapter_.definition_bytes += record.ByteSizeLong();
  *edition_.stated.add_records() = record;
  Add(std::move(record));
  return definition.id;
}

void FoldedWriter::Add(pb::Record record) {
  if (record.has_group()) FoldMembers(*record.mutable_group());
  *batch_.add_records() = std::move(record);
}

std::string& FoldedWriter::OpenSteps() {
  auto& records = *batch_.mutable_records();
  const bool is_open = !records.empty() && records.rbegin()->has_folded_steps();
  return *(is_open ? &*records.rbegin() : records.Add())->mutable_folded_steps();
}

void FoldedWriter::AddWords(std::initializer_list<uint64_t> words) {
  for (const uint64_t word : words) AppendVarint(OpenSteps(), word);
}

void FoldedWriter::AddBytes(std::string_view bytes) { OpenSteps() += bytes; }

void FoldedWriter::AddTimed(FoldedStep step, uint64_t operand, uint64_t time_us) {
  AddWords({FoldedWord(step, operand), ZigZag(time_us - std::exchange(steps_.time_us, time_us))});
}

void FoldedWriter::AddCounters(std::span<const int64_t> integers) {
  uint64_t changed = 0;
  std::string changes;
  for (size_t index = 0; index < integers.size(); ++index) {
    const int64_t value = integers[integers.size() - 1 - index];
    const int64_t previous = std::exchange(steps_.counter(index), value);
    if (value == previous) continue;
    changed |= uint64_t{1} << index;
    AppendVarint(changes, ZigZag(static_cast<uint64_t>(value) - static_cast<uint64_t>(previous)));
  }
  if (changed == 0) return;
  AddWords({FoldedWord(FoldedStep::kCounters, changed)});
  AddBytes(changes);
}

EncodedBatch FoldedWriter::Take(const pb::Batch& original) {
  batch_.set_process_id(original.process_id());
  batch_.set_number(original.number());
  batch_.set_time_us(original.time_us());
  batch_.set_completion_lag_us(original.completion_lag_us());
  batch_.set_next_sequence(original.next_sequence());
  batch_.set_edition(edition_.number);
  EncodedBatch encoded{batch_.number(), batch_.has_process(), batch_.SerializeAsString()};
  chapter_.bytes += encoded.bytes.size();
  batch_.Clear();
  steps_ = {};
  return encoded;
}

}  // namespace lockstep
