#include "proto/trace_writer.h"

#include <fcntl.h>

#include <cstring>
#include <system_error>
#include <utility>

#include "proto/environment.h"
#include "proto/steps.h"

namespace lockstep {
namespace {

constexpr uint64_t kPartsPerLimit = 8;

}  // namespace

void AppendBatch(std::string& batches, std::string_view batch) {
  constexpr uint64_t kLengthDelimited = 2;
  AppendVarint(batches, pb::Block::kBatchesFieldNumber << 3 | kLengthDelimited);
  AppendVarint(batches, batch.size());
  batches += batch;
}

TraceWriter::TraceWriter(std::filesystem::path directory, std::string stem, TraceOrigin origin)
    : directory_(std::move(directory)),
      stem_(std::move(stem)),
      header_{kFileMagic, kUnfoldedFormat, origin, RandomId(), 0} {}

void TraceWriter::Write(const pb::Block& block, bool may_start_part, std::string_view batches) {
  if (file_ && file_->IsDeleted()) {
    has_lost_part_ = true;
    file_.reset();
  }
  if (!file_ || (may_start_part && parts_.back().bytes >= byte_limit_ / kPartsPerLimit)) {
    StartPart();
  }
  AppendBlock(block, batches);
  try {
    if (preamble_ && preamble_repetition_.Take(++blocks_)) AppendBlock(*preamble_);
  } catch (const std::system_error&) {  // It is a spare copy, and `block` must not be tried again.
  }
}

void TraceWriter::StartPart() {
  file_.reset();
  std::filesystem::create_directories(directory_);
  std::filesystem::path path;
  uint32_t part = header_.part;
  // An earlier run's file is never overwritten.
  while (!file_) {
    path = directory_ / (stem_ + "." + std::to_string(part++) + ".lockstep");
    try {
      file_.emplace(path, O_EXCL);
    } catch (const std::system_error& error) {
      if (error.code() != std::errc::file_exists) throw;
    }
  }
  const uint32_t previous_part = std::exchange(header_.part, part);
  parts_.push_back({path});
  header_.checksum = header_.ExpectedChecksum();
  try {
    Append(&header_, sizeof header_);
    if (preamble_) AppendBlock(*preamble_);
  } catch (const std::system_error&) {
    file_.reset();
    header_.part = previous_part;
    total_bytes_ -= parts_.back().bytes;
    parts_.pop_back();
    std::filesystem::remove(path);
    throw;
  }
}

void TraceWriter::AppendBlock(const pb::Block& block, std::string_view batches) {
  buffer_.resize(sizeof(BlockHeader));
  block.AppendToString(&buffer_);
  buffer_ += batches;
  const std::string_view payload = std::string_view(buffer_).substr(sizeof(BlockHeader));
  const BlockHeader header{kBlockMarker, static_cast<uint32_t>(payload.size()), Checksum(payload)};
  std::memcpy(buffer_.data(), &header, sizeof header);
  Append(buffer_.data(), buffer_.size());
}

void TraceWriter::Append(const void* data, size_t bytes) {
  while (parts_.size() > 1 && total_bytes_ + bytes > byte_limit_) {
    std::error_code already_gone;
    std::filesystem::remove(parts_.front().path, already_gone);
    total_bytes_ -= parts_.front().bytes;
    parts_.pop_front();
  }
  file_->Append({static_cast<const char*>(data), bytes});
  parts_.back().bytes += bytes;
  total_bytes_ += bytes;
}

}  // namespace lockstep
