#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>

#include "proto/lockstep.pb.h"
#include "proto/trace_layout.h"

namespace lockstep {

// Reads the blocks of one trace file, stepping over damage. It keeps no descriptor open, since a
// trace may have more files than a process may open.
class TraceReader {
 public:
  // Empty if the file is not a trace. Throws InputError if it is unreadable or of a newer format.
  static std::optional<TraceReader> Open(const std::filesystem::path& path);

  const std::filesystem::path& path() const { return path_; }
  const FileHeader& header() const { return header_; }

  // False at the end of the file.
  bool Next(pb::Block& block);
  // Bytes so far that were in no whole block: damaged, or cut off.
  uint64_t skipped_bytes() const { return skipped_bytes_; }

 private:
  explicit TraceReader(std::filesystem::path path) : path_(std::move(path)) {}
  // Whether `bytes` unread bytes could be brought into the buffer.
  bool Fill(size_t bytes);
  bool ReadBlockHere(pb::Block& block);

  std::filesystem::path path_;
  FileHeader header_{};
  std::string buffer_;
  size_t consumed_ = 0;
  uint64_t file_offset_ = 0;
  uint64_t file_bytes_ = 0;
  uint64_t skipped_bytes_ = 0;
};

}  // namespace lockstep
