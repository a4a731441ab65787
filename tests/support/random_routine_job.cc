#include "tests/support/random_routine_job.h"

#include <algorithm>
#include <array>
#include <numeric>
#include <random>

namespace lockstep::testing {
namespace {

enum class Departure {
  kNone,
  kSkipsCall,
  kSkipsStep,
  kRepeatsCall,
  kSwapsCalls,
  kChangesCount,
  kChangesKey,
  kChangesShare,
  kStalls,
  kRaises,
  kExits,
  kLosesRecords,
  kAllEvaluate,
  kPairEndsEarly,
};
constexpr std::array kDepartureNames{"nothing",
                                     "skips a call",
                                     "skips a step",
                                     "repeats a call",
                                     "swaps two calls",
                                     "other count",
                                     "other key",
                                     "other share",
                                     "stalls",
                                     "raises",
                                     "exits",
                                     "loses records",
                                     "all evaluate too",
                                     "skips the last call, with its neighbour"};

// Calls on the world, in halves, in pairs, and from each rank to the next.
Program RoutineStep(const JobPlan& plan, Rank rank, int64_t step, uint64_t seed) {
  std::mt19937_64 random(seed);
  const Rank ranks = plan.programs.size();
  Program ops{{.type = Op::Type::kSleep, .line = 9, .duration = 100 * kMillisecond}};
  const auto add = [&](Op op) {
    op.line = op.line == 1 ? 10 + ops.size() : op.line;
    op.step = step;
    op.loops = {8};
    ops.push_back(std::move(op));
  };
  for (uint64_t left = 2 + random() % 5; left > 0; --left) {
    const uint64_t count = 1 + random() % 100;
    const uint64_t group = random() % 3;
    add({.group = group == 0   ? 0
                  : group == 1 ? 1 + rank * 2 / ranks
                               : 3 + rank / 2,
         .operation = random() % 2 == 0 ? "all_reduce" : "all_gather",
         .count = count});
  }
  if (rank > 0) add({.line = 30, .operation = "recv", .count = 7, .peer = rank - 1});
  if (rank + 1 < ranks) add({.line = 31, .operation = "send", .count = 7, .peer = rank + 1});
  Op exchange{.line = 32, .operation = "all_to_all"};
  for (Rank peer = 0; peer < ranks; ++peer) {
    exchange.send_counts.push_back(1 + Mix(Mix(step, rank), peer) % 9);
    exchange.receive_counts.push_back(1 + Mix(Mix(step, peer), rank) % 9);
  }
  add(exchange);
  for (const char* key : {"loss", "accuracy", "tokens"}) add({.line = 40, .key = key});
  return ops;
}

void Depart(Departure departure, Program& ops, std::mt19937_64& random) {
  using enum Departure;
  const auto call = ops.begin() + 1 + static_cast<ptrdiff_t>(random() % (ops.size() - 2));
  if (departure == kSkipsCall) ops.erase(call);
  if (departure == kSkipsStep) ops.resize(1);
  if (departure == kRepeatsCall) ops.insert(call, Op(*call));
  if (departure == kSwapsCalls) std::iter_swap(call, call + 1);
  if (departure == kChangesCount) ++ops[1].count;
  if (departure == kChangesKey) ops.back().key = "other";
  if (departure == kChangesShare) ++ops.end()[-4].send_counts[random() % 2];
  if (departure == kStalls)
    ops.insert(call, {.type = Op::Type::kSleep, .line = 50, .duration = 100 * kSecond});
  if (departure == kRaises)
    ops.insert(call, {.type = Op::Type::kRaise, .line = 51, .exception = "ValueError"});
  if (departure == kExits) ops.insert(call, {.type = Op::Type::kExit, .line = 52});
  if (departure == kLosesRecords) {
    ops.insert(call, {.type = Op::Type::kGapBegin});
    ops.push_back({.type = Op::Type::kGapEnd});
  }
}

}  // namespace

RandomRoutineJob MakeRandomRoutineJob(uint64_t seed) {
  std::mt19937_64 random(seed);
  const Rank ranks = 4 + 4 * (random() % 2);
  JobPlan plan(ranks);
  for (const Rank size : {ranks / 2, 2U}) {
    for (Rank first = 0; first < ranks; first += size) {
      Ranks members(size);
      std::iota(members.begin(), members.end(), first);
      plan.AddGroup(members);
    }
  }
  const size_t choice = seed % kDepartureNames.size();
  const auto departure = static_cast<Departure>(choice);
  const Rank culprit = random() % ranks;
  const auto stride = static_cast<int64_t>(1 + random() % 2);
  const auto odd_step = static_cast<int64_t>(30 + random() % 20);
  for (Rank rank = 0; rank < ranks; ++rank) {
    for (int64_t step = 0; step < 70; ++step) {
      Program ops = RoutineStep(plan, rank, step * stride, seed);
      if (step == odd_step && rank == culprit) Depart(departure, ops, random);
      if (step == odd_step && departure == Departure::kPairEndsEarly && rank / 2 == culprit / 2)
        ops.pop_back();
      if (step == odd_step && departure == Departure::kAllEvaluate)
        ops.push_back({.line = 60, .operation = "barrier", .count = 0});
      plan.programs[rank].insert(plan.programs[rank].end(), ops.begin(), ops.end());
    }
  }
  return {plan,
          {.nccl = random() % 2 == 0,
           .seed = seed,
           .duration = 120 * kSecond,
           .settings = {.stall_after = 5 * kSecond},
           .settle_after_error = 4 * kSecond,
           .ranks_per_host = 4,
           .report_every = static_cast<Micros>(50 + 150 * (random() % 3)) * kMillisecond},
          std::string(kDepartureNames[choice]) + ", rank " + std::to_string(culprit) + " in step " +
              std::to_string(odd_step * stride)};
}

}  // namespace lockstep::testing
