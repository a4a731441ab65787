#include "tests/support/random_correct_job.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <random>

#include "tests/support/random_job.h"
#include "tests/support/random_stream_job.h"
#include "tests/support/stream_ops.h"

namespace lockstep::testing {
namespace {

bool IsMemberOf(const JobPlan& plan, uint32_t group, Rank rank) {
  return std::ranges::count(plan.groups[group], rank) > 0;
}

// The main thread's program, on the copies of its groups that start at `first_copy`.
Program OnRemadeGroups(const JobPlan& plan, Rank rank, uint32_t first_copy) {
  Program program;
  for (uint32_t group = 0; group < first_copy; ++group) {
    if (!plan.traits[group].joined_by_programs && IsMemberOf(plan, group, rank))
      program.push_back({.type = Op::Type::kJoin, .line = 5, .group = first_copy + group});
  }
  for (Op op : plan.programs[rank]) {
    if (op.thread != 0) continue;
    op.group += first_copy;
    for (Op& call : op.captured) call.group += first_copy;
    program.push_back(std::move(op));
  }
  return program;
}

// Once its program is through, `hasty` makes a call that nobody answers. All ranks then close their
// groups with `operation`, make them again, and run the program once more.
void RestartInProcess(SimulatedWorld& world, Rank hasty, const std::string& operation) {
  JobPlan& plan = world.plan;
  const uint32_t groups = plan.groups.size();
  for (uint32_t group = 0; group < groups; ++group) {
    GroupTraits traits = plan.traits[group];
    traits.joined_by_programs = true;
    traits.remakes = group;
    if (traits.grown_from) *traits.grown_from += groups;
    plan.AddGroup(plan.groups[group], traits);
  }
  for (Rank rank = 0; rank < plan.programs.size(); ++rank) {
    const Program again = OnRemadeGroups(plan, rank, groups);
    Program& program = plan.programs[rank];
    std::erase_if(program, [](const Op& op) { return op.type == Op::Type::kClose; });
    program = std::move(program) + Program{{.type = Op::Type::kAwaitThreads},
                                           SynchronizeDevice(),
                                           {.line = 300, .operation = "barrier"},
                                           SynchronizeDevice()};
    if (rank == hasty) program.push_back({.type = Op::Type::kUnmatchedCall, .line = 301});
    // NCCL's destroy would wait for the unmatched call.
    const bool must_abort = rank == hasty && world.options.nccl;
    for (uint32_t group = groups; group-- > 0;) {
      if (!IsMemberOf(plan, group, rank)) continue;
      program.push_back({.type = Op::Type::kClose,
                         .line = 302,
                         .group = group,
                         .operation = must_abort ? "abort" : operation});
    }
    program = std::move(program) + again;
  }
}

class CorrectJobGenerator {
 public:
  explicit CorrectJobGenerator(uint64_t seed) : random_(seed) {}

  RandomCorrectJob Make() {
    const uint64_t worlds = OneIn(6) ? 2 + OneIn(4) : 1;
    for (uint64_t world = 0; world < worlds; ++world) AddWorld();
    job_.launch.has_distinct_ranks = worlds > 1 && OneIn(2);
    if (job_.launch.has_distinct_ranks) job_.description += "distinct launcher ranks; ";
    if (OneIn(10)) {
      job_.launch.restarts = 1 + OneIn(4);
      job_.description += fmt::format("{} restarts by the launcher; ", job_.launch.restarts);
    }
    while (OneIn(5) && job_.launch.pauses.size() < 2) AddPause();
    return std::move(job_);
  }

 private:
  // Above every real wait here: the delays of a program, and two pauses of single hosts.
  static constexpr Micros kStallAfter = 90 * kSecond;

  uint64_t Pick(uint64_t low, uint64_t high) { return low + random_() % (high - low + 1); }
  bool OneIn(uint64_t cases) { return Pick(1, cases) == 1; }
  Micros UpTo(Micros most) { return static_cast<Micros>(Pick(0, most)); }

  SimulatedWorld MakeWorld() {
    const uint64_t seed = random_();
    // One in 50 of the others with streams wraps the window of collectives, and 40 steps wrap that
    // of messages.
    const bool is_brief = !OneIn(20);
    if (OneIn(2)) {
      RandomStreamJob job = MakeRandomStreamJob(seed, false, is_brief);
      job_.description += job.description;
      return {std::move(job.plan), std::move(job.options)};
    }
    const bool is_long = !is_brief && OneIn(4);
    RandomJob job = MakeRandomJob(seed, false, is_long ? 40 : 0, is_brief ? 3 : is_long ? 6 : 16);
    job_.description += job.description;
    return {std::move(job.plan), {.nccl = job.nccl, .seed = seed}};
  }

  void AddWorld() {
    SimulatedWorld& world = job_.launch.worlds.emplace_back(MakeWorld());
    const Rank size = world.plan.programs.size();
    world.options.duration = 3600 * kSecond;
    world.options.settings.stall_after = kStallAfter;
    world.options.settle_after_error.reset();
    world.options.ranks_per_host = std::array<Rank, 3>{1, 2, 8}[Pick(0, 2)];
    hosts_ = std::max<size_t>(hosts_, (size - 1) / world.options.ranks_per_host + 1);
    if (OneIn(10)) {
      const std::string operation = OneIn(2) ? "abort" : "destroy";
      RestartInProcess(world, Pick(0, size - 1), operation);
      job_.description += ", restarted in process by " + operation;
    }
    job_.description += fmt::format(", {} to a host; ", world.options.ranks_per_host);
  }

  void AddPause() {
    constexpr std::array kLengths{5 * kSecond, 120 * kSecond, 7200 * kSecond, 7 * 86'400 * kSecond};
    const Micros at = UpTo(OneIn(4) ? 3 * kSecond : 500 * kMillisecond);
    SimulatedPause& pause = job_.launch.pauses.emplace_back();
    pause.by_host.resize(hosts_);
    // Its peers really wait for a single host, so a long pause of one would be a stall.
    if (hosts_ > 1 && OneIn(4)) {
      const Micros length = kSecond + UpTo(OneIn(8) ? 19 * kSecond : 4 * kSecond);
      const size_t host = Pick(0, hosts_ - 1);
      pause.by_host[host] = {at, at + length};
      job_.description += fmt::format("node{} suspended at {} ms for {} ms; ", host,
                                      at / kMillisecond, length / kMillisecond);
      return;
    }
    const Micros length = kSecond + UpTo(kLengths[Pick(0, kLengths.size() - 1)]);
    const Micros spread = OneIn(8) ? 8 * kSecond : 500 * kMillisecond;
    for (SimulatedPause::Span& span : pause.by_host) {
      span.from = at + UpTo(200 * kMillisecond);
      span.until = at + length + UpTo(spread);
    }
    pause.collector_runs = OneIn(2);
    job_.description +=
        fmt::format("suspended {} the collector at {} ms for {} s; ",
                    pause.collector_runs ? "without" : "with", at / kMillisecond, length / kSecond);
  }

  std::mt19937_64 random_;
  RandomCorrectJob job_;
  size_t hosts_ = 1;
};

}  // namespace

RandomCorrectJob MakeRandomCorrectJob(uint64_t seed) { return CorrectJobGenerator(seed).Make(); }

}  // namespace lockstep::testing
