#pragma once

#include <array>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "tests/bench/large_job/rank.h"

namespace lockstep::large_job {

// Turns one rank's report into that of another rank of its stage, by changing what is the rank's
// own: its name, its groups and the balances of its all_to_all calls.
class Stamp {
 public:
  Stamp(const Rank::Report& report, uint32_t rank, uint32_t ranks);

  void CopyFor(uint32_t rank, uint64_t number, std::string& batch) const;

 private:
  using Balances = std::array<uint32_t, kExperts>;
  static const Balances& BalancesAt(uint64_t position);

  uint32_t ranks_;
  std::optional<pb::Batch> introduction_;  // The part that speaks of the process and its groups.
  std::string rest_;
  std::vector<std::pair<size_t, Balances>> balances_;  // By offset in `rest_`.
};

}  // namespace lockstep::large_job
