#pragma once

#include <cstdint>
#include <deque>
#include <filesystem>
#include <optional>
#include <string>

#include "proto/format.h"
#include "proto/growing_file.h"
#include "proto/lockstep.pb.h"
#include "proto/repetition.h"
#include "proto/trace_layout.h"

namespace lockstep {

// Encodes a batch as a field of a Block. In the message itself, each would cost two allocations.
void AppendBatch(std::string& batches, std::string_view batch);

// Appends blocks to DIR/STEM.PART.lockstep, and deletes the oldest parts to stay within a limit.
// Each block reaches the kernel before Write returns, so a kill loses none.
class TraceWriter {
 public:
  TraceWriter(std::filesystem::path directory, std::string stem, TraceOrigin origin);

  void set_byte_limit(uint64_t bytes) { byte_limit_ = bytes; }
  // Puts `block` at the start of each part, and a few more times into the first against damage.
  void set_preamble(pb::Block block) { preamble_ = std::move(block); }

  // A new part may begin with this block only if `may_start_part`: a sender passes whether its
  // batch starts a chapter. Throws std::system_error, naming the file, if it cannot be written. It
  // then leaves no part of the block behind, so a later call can try the same one.
  // `batches` are more of the block's, from AppendBatch.
  void Write(const pb::Block& block, bool may_start_part, std::string_view batches = {});
  // Somebody deleted a part while it was being written. The blocks since are in a new one.
  bool has_lost_part() const { return has_lost_part_; }

 private:
  struct Part {
    std::filesystem::path path;
    uint64_t bytes = 0;
  };

  void StartPart();
  void Append(const void* data, size_t bytes);
  void AppendBlock(const pb::Block& block, std::string_view batches = {});

  const std::filesystem::path directory_;
  const std::string stem_;
  FileHeader header_;
  uint64_t byte_limit_ = kDefaultTraceBytesPerRank;
  uint64_t total_bytes_ = 0;
  std::optional<pb::Block> preamble_;
  Repetition preamble_repetition_{0};
  uint64_t blocks_ = 0;
  std::deque<Part> parts_;
  std::optional<GrowingFile> file_;
  bool has_lost_part_ = false;
  std::string buffer_;
};

}  // namespace lockstep
