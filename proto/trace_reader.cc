#include "proto/trace_reader.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <utility>

#include "proto/format.h"

namespace lockstep {
namespace {

constexpr size_t kReadAheadBytes = size_t{16} << 10;
// How far to look for a block in a file that nothing else marks as a trace. It may be a checkpoint.
constexpr uint64_t kSearchBytes = uint64_t{64} << 10;
constexpr int kBlocksToTellOrigin = 16;
constexpr uint64_t kVainChecksPerByte = 8;

}  // namespace

TraceReader::TraceReader(std::filesystem::path path)
    : path_(std::move(path)), file_bytes_(std::filesystem::file_size(path_)) {}

std::optional<TraceReader> TraceReader::Open(const std::filesystem::path& path) {
  TraceReader reader(path);
  FileHeader header{};
  if (reader.Fill(sizeof header)) std::memcpy(&header, reader.buffer_.data(), sizeof header);
  if (reader.error_) throw std::system_error(reader.error_);
  const bool has_magic = header.magic == kFileMagic;
  if (has_magic && header.checksum == header.ExpectedChecksum()) {
    RefuseIfNewer(header.format, path.string() + " is");
    reader.header_ = header;
    reader.Seek(sizeof header);
    return reader;
  }
  const bool should_be_one = has_magic || path.extension() == ".lockstep";
  if (!reader.RecogniseByBlocks(should_be_one ? reader.size() : kSearchBytes)) return std::nullopt;
  reader.Seek(0);
  return reader;
}

bool TraceReader::RecogniseByBlocks(uint64_t search_bytes) {
  pb::Block block;
  if (!Find(block, search_bytes)) return false;
  for (int blocks = 0; blocks < kBlocksToTellOrigin; ++blocks) {
    if (block.batches_size() != 1) header_.origin = TraceOrigin::kCollector;
    if (!Next(block)) break;
  }
  skipped_bytes_ = skipped_at_end_ = checked_in_vain_ = 0;
  return true;
}

bool TraceReader::Next(pb::Block& block) {
  if (Find(block, file_bytes_)) return true;
  Seek(offset());
  return false;
}

bool TraceReader::Find(pb::Block& block, uint64_t limit) {
  while (offset() < limit && Fill(1)) {
    if (ReadBlockHere(block)) return true;
    const size_t candidate = buffer_.find(static_cast<char>(kBlockMarker), consumed_ + 1);
    Skip(std::min(candidate, buffer_.size()) - consumed_);
  }
  return false;
}

bool TraceReader::ReadBlockHere(pb::Block& block) {
  BlockHeader header{};
  if (!Fill(sizeof header)) return false;
  std::memcpy(&header, buffer_.data() + consumed_, sizeof header);
  // Zeroes would pass as an empty block with its checksum.
  if (header.marker != kBlockMarker || header.bytes == 0 || header.bytes > kMaxBlockBytes ||
      !Fill(sizeof header + header.bytes)) {
    return false;
  }
  const std::string_view payload(buffer_.data() + consumed_ + sizeof header, header.bytes);
  if (Checksum(payload) == header.checksum &&
      block.ParseFromArray(payload.data(), static_cast<int>(payload.size()))) {
    consumed_ += sizeof header + header.bytes;
    skipped_at_end_ = 0;
    return true;
  }
  // The length may be what is damaged, so the search goes on within it. A file made of false
  // headers would then take quadratic time, so past an allowance their lengths are believed.
  checked_in_vain_ += header.bytes;
  if (checked_in_vain_ > kVainChecksPerByte * file_bytes_) Skip(sizeof header + header.bytes - 1);
  return false;
}

void TraceReader::Skip(size_t bytes) {
  consumed_ += bytes;
  skipped_bytes_ += bytes;
  skipped_at_end_ += bytes;
}

bool TraceReader::Fill(size_t bytes) {
  const size_t held = buffer_.size() - consumed_;
  if (held >= bytes) return true;
  const uint64_t start = offset() + held;
  const uint64_t left = file_bytes_ - start;
  if (held + left < bytes || error_) return false;

  std::ifstream file(path_, std::ios::binary);
  if (!file) {
    error_ = {errno, std::generic_category()};
    return false;
  }
  const size_t wanted = std::min<uint64_t>(left, std::max(bytes - held, kReadAheadBytes));
  buffer_.erase(0, consumed_);
  buffer_offset_ += std::exchange(consumed_, 0);
  buffer_.resize(held + wanted);
  file.seekg(static_cast<std::streamoff>(start));
  file.read(buffer_.data() + held, static_cast<std::streamsize>(wanted));
  if (file.bad()) error_ = std::make_error_code(std::errc::io_error);
  buffer_.resize(held + file.gcount());
  if (!file) file_bytes_ = start + file.gcount();
  return buffer_.size() >= bytes;
}

void TraceReader::Seek(uint64_t offset) {
  std::string().swap(buffer_);
  buffer_offset_ = offset;
  consumed_ = 0;
}

}  // namespace lockstep
