#include "proto/trace_reader.h"

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <fstream>

#include "proto/format.h"

namespace lockstep {
namespace {

constexpr size_t kReadAheadBytes = size_t{16} << 10;

}  // namespace

std::optional<TraceReader> TraceReader::Open(const std::filesystem::path& path) {
  TraceReader reader(path);
  reader.file_bytes_ = std::filesystem::file_size(path);
  if (!reader.Fill(sizeof(FileHeader))) return std::nullopt;
  std::memcpy(&reader.header_, reader.buffer_.data(), sizeof(FileHeader));
  if (reader.header_.magic != kFileMagic) return std::nullopt;
  if (reader.header_.format > kFormatVersion) {
    throw InputError(path.string() + " is in trace format " +
                     std::to_string(reader.header_.format) +
                     ", and this lockstep reads up to format " + std::to_string(kFormatVersion) +
                     "; use a newer lockstep");
  }
  reader.consumed_ = sizeof(FileHeader);
  return reader;
}

bool TraceReader::Next(pb::Block& block) {
  while (Fill(1)) {
    if (ReadBlockHere(block)) return true;
    ++consumed_;
    ++skipped_bytes_;
  }
  buffer_ = {};
  consumed_ = 0;
  return false;
}

bool TraceReader::ReadBlockHere(pb::Block& block) {
  BlockHeader header{};
  if (!Fill(sizeof header)) return false;
  std::memcpy(&header, buffer_.data() + consumed_, sizeof header);
  if (header.marker != kBlockMarker || header.bytes > kMaxBlockBytes) return false;
  if (!Fill(sizeof header + header.bytes)) return false;
  const std::string_view payload(buffer_.data() + consumed_ + sizeof header, header.bytes);
  if (Checksum(payload) != header.checksum) return false;
  if (!block.ParseFromArray(payload.data(), static_cast<int>(payload.size()))) return false;
  consumed_ += sizeof header + header.bytes;
  return true;
}

bool TraceReader::Fill(size_t bytes) {
  const size_t held = buffer_.size() - consumed_;
  if (held >= bytes) return true;
  const uint64_t left = file_bytes_ - file_offset_;
  if (held + left < bytes) return false;

  std::ifstream file(path_, std::ios::binary);
  if (!file) throw InputError("cannot read " + path_.string() + ": " + std::strerror(errno));
  const size_t wanted = std::min<uint64_t>(left, std::max(bytes - held, kReadAheadBytes));
  buffer_.erase(0, consumed_);
  consumed_ = 0;
  buffer_.resize(held + wanted);
  file.seekg(static_cast<std::streamoff>(file_offset_));
  file.read(buffer_.data() + held, static_cast<std::streamsize>(wanted));
  buffer_.resize(held + file.gcount());
  file_offset_ += file.gcount();
  if (!file) file_bytes_ = file_offset_;
  return buffer_.size() >= bytes;
}

}  // namespace lockstep
