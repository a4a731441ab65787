#pragma once

#include <deque>
#include <functional>
#include <map>
#include <random>

#include "collector/engine/engine.h"
#include "tests/support/fake_process.h"

namespace lockstep::testing {

// Work at a line, a call, or work beside a call that is then waited for.
struct Act {
  Micros time = 0;
  uint32_t line = 11;
  pb::Samples::Activity activity = pb::Samples::CODE;
  std::optional<Op> call;  // Its `duration` is the transport's.
};

// A job of exact times, whose reports reach an engine in a random order and from skewed clocks.
class PacedJob {
 public:
  using Body = std::function<std::vector<Act>(Rank, int64_t step)>;

  explicit PacedJob(Rank ranks, const std::vector<Ranks>& subgroups = {}, uint64_t seed = 1);

  void Run(int64_t steps, const Body& body);
  Report MakeReport() const { return engine.MakeReport(); }
  // Of the rank that ends last.
  Micros Length() const;
  FakeProcess& process(Rank rank) { return ranks_[rank].process; }

  Engine engine;
  bool has_counter = true;
  bool is_sampled = true;

 private:
  using CallKey = std::tuple<uint32_t, Rank, Rank, uint64_t>;  // Group, pair and position.

  struct PacedRank {
    FakeProcess process;
    Micros skew = 0;
    Micros now = 0;
    std::deque<Act> acts;
    std::map<CallKey, uint64_t> positions;
    std::optional<std::pair<CallKey, uint64_t>> entered;
  };

  bool Advance(Rank rank);
  std::optional<Micros> EndOf(const Op& call, const CallKey& key, Rank rank);
  void Work(PacedRank& rank, const Act& act, Micros time) const;
  void Deliver(bool from_all);

  std::vector<Ranks> groups_;
  std::deque<PacedRank> ranks_;
  std::map<CallKey, std::map<Rank, Micros>> entries_;
  std::mt19937_64 random_;
  int64_t step_ = 0;
};

}  // namespace lockstep::testing
