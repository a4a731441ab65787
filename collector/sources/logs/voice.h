// Who printed a line, as far as its prefixes say.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "collector/model/units.h"

namespace lockstep::logs {

// Seconds into the year, in an unknown zone. PyTorch's fractions are from another clock.
using Stamp = std::optional<int64_t>;

struct Voice {
  std::optional<Rank> rank;   // PyTorch's "[rank3]:".
  std::optional<Rank> local;  // torchrun's "[default1]:", or the outer of two "[rank1]:".
  std::optional<Rank> task;   // Slurm's " 3: " or Open MPI's, which may be a host or a rank.
  uint32_t pid = 0;           // Ray's.
  uint32_t repeats = 0;       // Ray's.
  std::string label;          // Whatever else tells hosts apart.
  Stamp stamp;
  size_t body = 0;  // Past its last "[…]:", or 0.
};

// `has_tee` says that torchrun puts its own prefix on every line, so that a single one is local.
Voice ParseVoice(std::string_view line, bool has_tee);

// Whether it begins as a line of PyTorch's or of a traceback does.
bool BeginsRecord(std::string_view text);
// The next place after the line's own prefixes where a record begins, or npos. Processes that share
// a file glue their lines together.
size_t FindGluedRecord(std::string_view line);

}  // namespace lockstep::logs
