#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "proto/trace_reader.h"

namespace lockstep {

// Keeps sums of a file's times from overflowing.
inline constexpr uint64_t kLatestTime = uint64_t{1} << 60;

// The files of one writer, read as one.
class TraceStream {
 public:
  void Add(TraceReader part);

  bool is_collectors() const { return is_collectors_; }
  uint64_t bytes() const;

  // Moves to the next whole block. False at the end.
  bool Advance();
  const pb::Block& block() const { return block_; }
  // What the last Advance passed over, and whether some of that could not be read.
  uint64_t advanced_bytes() const { return advanced_bytes_; }
  bool passed_damage() const { return passed_damage_; }
  // A sentence for each file so far that was not whole.
  const std::vector<std::string>& damage() const { return damage_; }

 private:
  void NoteDamage(const TraceReader& part);

  std::map<uint32_t, TraceReader> parts_;
  bool is_collectors_ = false;
  pb::Block block_;
  uint64_t advanced_bytes_ = 0;
  bool passed_damage_ = false;
  std::vector<std::string> damage_;
};

}  // namespace lockstep
