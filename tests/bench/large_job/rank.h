#pragma once

#include <deque>
#include <map>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

#include "proto/folded_log.h"
#include "proto/stream_encoder.h"
#include "tests/bench/large_job/program.h"

namespace lockstep::large_job {

inline constexpr uint64_t kPollUs = 50'000;
inline constexpr uint64_t kNever = UINT64_MAX;
inline constexpr uint32_t kCulprit = 77;
inline constexpr uint32_t kSlowRank = 333;
inline constexpr uint32_t kSilentRank = 555;
inline constexpr uint32_t kDeadHost = 111;

// The faults, which the collector is not told of.
struct Script {
  enum class Ending { kSkippedKey, kCycle, kStuckRankAndDeadHost };

  uint64_t EntryUs(uint64_t call, uint32_t rank) const;
  uint64_t FinishUs(uint64_t call) const;

  uint64_t first_slow_step = 0;
  uint64_t slow_steps = 0;
  uint64_t silent_from_us = kNever;
  uint64_t dead_from_us = kNever;
  uint64_t last_step = kNever / 1000;
  Ending ending = Ending::kSkippedKey;
};

// A rank and its sender, with the product's own encoder and folder.
class Rank {
 public:
  struct Report {
    std::string batch;
    std::vector<uint64_t> exchanges;  // The positions of its all_to_all calls.
  };

  Rank(uint32_t rank, uint32_t ranks, uint64_t pace_us, uint64_t turn_us, const Script& script);

  // Call it every kPollUs.
  std::optional<Report> Poll(uint64_t now_us);
  void StartChapter() { folded_->ResumeAt(0); }
  // What a further report would say now, but for its number. Empty while it has news.
  std::optional<pb::Batch> Heartbeat(uint64_t now_us) const;
  uint32_t rank() const { return rank_; }

 private:
  // Which of the step's calls it makes as this one. Empty if it never does.
  std::optional<uint32_t> IndexOf(uint64_t call) const;
  bool Finishes(uint64_t call) const;
  void RunUntil(uint64_t now_us);
  void Enter(uint32_t index, uint64_t time_us);
  void Sample(uint32_t line, uint64_t time_us);
  StreamEncoder::SiteId SiteAt(uint32_t line);
  Report Cut(uint64_t now_us);

  const uint32_t rank_;
  const uint32_t ranks_;
  const uint64_t pace_us_;
  const Script& script_;
  const std::vector<Call> step_;
  StreamEncoder encoder_;
  BatchLog log_;
  std::optional<FoldedLog> folded_;
  std::map<uint32_t, StreamEncoder::SiteId> sites_;
  std::map<std::tuple<uint32_t, uint64_t, std::string>, StreamEncoder::KindId> kinds_;
  std::map<std::tuple<GroupId, int, int32_t>, uint64_t> positions_;
  std::vector<uint64_t> exchanges_;
  size_t exchanges_defined_ = 0;
  uint64_t entered_ = 0;
  uint64_t finished_ = 0;
  uint64_t moved_us_ = 0;
  uint64_t reported_us_ = 0;
  uint64_t due_us_;
};

}  // namespace lockstep::large_job
