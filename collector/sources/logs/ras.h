// The answers of NCCL's RAS thread, as ncclras prints them in text or in JSON.
#pragma once

#include "collector/sources/logs/run.h"

namespace lockstep::logs {

class RasReader {
 public:
  bool IsReading(uint64_t line) const { return line <= needed_until_; }
  void Read(Run& run, const Line& line);
  // States the last answer, since each replaces the one before.
  void Finish(Run& run);

 private:
  struct Absentee {
    std::optional<Rank> rank;
    std::string host;
    uint32_t pid = 0;
    bool is_dead = false;
    Quote quote;
  };
  // By the communicator's hash, and the operation.
  using Tallies = std::map<std::pair<std::string, std::string>, Tally>;
  enum class Section { kOther, kJobSummary, kGroups, kMissing, kDead, kCounts };

  void BeginAnswer();
  bool ReadText(Run& run, const Line& line);
  bool ReadEntry(Run& run, const Line& line);
  bool ReadJson(Run& run, const Line& line);
  std::optional<Rank> GlobalRank(Rank rank) const;

  uint64_t needed_until_ = 0;
  bool is_json_ = false;
  Section section_ = Section::kOther;
  uint32_t world_size_ = 0;
  std::map<uint32_t, uint32_t> group_sizes_;
  std::string hash_;
  std::string operation_;
  uint32_t size_ = 0;  // Of the communicator in hand; 0 if unknown.
  Rank rank_ = 0;
  std::vector<Absentee> absentees_;
  Tallies tallies_;
  std::optional<Tallies> previous_;
  bool has_answer_ = false;
};

}  // namespace lockstep::logs
