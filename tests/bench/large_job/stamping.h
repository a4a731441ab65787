#pragma once

#include <array>
#include <map>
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
  using Records = google::protobuf::RepeatedPtrField<pb::Record>;
  static const Balances& BalancesAt(uint64_t position);
  static Records TakeIntroduction(Records& records);
  void Introduce(uint32_t rank, const Records& introduction, Records& own) const;

  uint32_t ranks_;
  bool starts_chapter_ = false;
  // The records that speak of the process and its groups: in a chapter's opening, and after it.
  Records restated_;
  Records introduction_;
  std::string rest_of_opening_;
  std::string rest_;
  std::vector<std::pair<size_t, Balances>> balances_;  // By offset in `rest_`.
};

}  // namespace lockstep::large_job
