#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <system_error>

#include "proto/lockstep.pb.h"
#include "proto/trace_layout.h"

namespace lockstep {

// Reads the blocks of one trace file, up to the length that it had when it was opened, stepping
// over damage. It keeps no descriptor open, since a trace may have more files than a process may.
class TraceReader {
 public:
  // Empty if the file is not a trace. Throws InputError for a newer format, and std::system_error
  // if it cannot be read.
  static std::optional<TraceReader> Open(const std::filesystem::path& path);

  const std::filesystem::path& path() const { return path_; }
  uint64_t size() const { return file_bytes_; }
  // Without a whole header, only `origin` is set, as the blocks suggest it.
  const FileHeader& header() const { return header_; }
  bool has_whole_header() const { return header_.magic == kFileMagic; }

  // False at the end of the file, or where it can no longer be read.
  bool Next(pb::Block& block);
  uint64_t offset() const { return buffer_offset_ + consumed_; }
  // Bytes so far that were in no whole block, and those of them that no whole block has followed.
  uint64_t skipped_bytes() const { return skipped_bytes_; }
  uint64_t skipped_at_end() const { return skipped_at_end_; }
  std::error_code error() const { return error_; }

 private:
  explicit TraceReader(std::filesystem::path path);
  bool RecogniseByBlocks(uint64_t search_bytes);
  // Looks for a block that starts before `limit`.
  bool Find(pb::Block& block, uint64_t limit);
  bool ReadBlockHere(pb::Block& block);
  void Skip(size_t bytes);
  // Whether `bytes` unread bytes could be brought into the buffer.
  bool Fill(size_t bytes);
  void Seek(uint64_t offset);

  std::filesystem::path path_;
  uint64_t file_bytes_ = 0;
  FileHeader header_{};
  std::string buffer_;
  uint64_t buffer_offset_ = 0;
  size_t consumed_ = 0;
  uint64_t skipped_bytes_ = 0;
  uint64_t skipped_at_end_ = 0;
  uint64_t checked_in_vain_ = 0;
  std::error_code error_;
};

}  // namespace lockstep
