#include "tests/support/random_job.h"

#include <fmt/core.h>

#include <algorithm>
#include <csignal>
#include <random>

namespace lockstep::testing {
namespace {

constexpr int64_t kFirstFaultyStep = 3;

class Generator {
 public:
  Generator(uint64_t seed, int64_t extra_steps, Rank most_ranks)
      : random_(seed), extra_steps_(extra_steps) {
    // Mostly small jobs: with fewer ranks there is less evidence, and more can go wrong.
    const Rank limit = Pick(0, 9) == 0 ? 64 : Pick(0, 2) == 0 ? 16 : 6;
    do {
      tensor_ = Pick(1, 8);
      stages_ = Pick(1, 4);
      replicas_ = Pick(1, 16);
    } while (size() < 2 || size() > std::min(limit, most_ranks));
  }

  RandomJob Make(bool with_fault) {
    RandomJob job{JobPlan(size()), Pick(0, 1) == 0};
    std::vector<uint32_t> tensor_groups(size());
    std::vector<uint32_t> data_groups(size());
    AddGroups(job.plan, 1, tensor_, tensor_groups);
    AddGroups(job.plan, tensor_ * stages_, replicas_, data_groups);
    for (Rank rank = 0; rank < size(); ++rank) {
      for (int64_t step = 0; step < steps_; ++step) {
        AddStep(job.plan.programs[rank], rank, step, tensor_groups[rank], data_groups[rank]);
      }
      job.plan.programs[rank].push_back({.line = 90, .operation = "barrier"});
    }
    job.description = fmt::format("{} tensor {} x stages {} x replicas {}",
                                  job.nccl ? "nccl" : "gloo", tensor_, stages_, replicas_);
    if (with_fault) {
      job.culprit = Pick(0, size() - 1);
      job.description += fmt::format(", rank {} ", job.culprit) + AddFault(job);
    }
    // A gap over the fault or the habit that shows it up would rightly leave the culprit unnamed.
    for (uint64_t gaps = Pick(0, 2); gaps > 0; --gaps) {
      AddGap(job.plan.programs[Pick(0, size() - 1)], with_fault ? 1 : steps_);
    }
    if (Pick(0, 3) == 0) {
      Program& slow = job.plan.programs[Pick(0, size() - 1)];
      slow.insert(slow.begin() + Pick(0, slow.size() - 1),
                  {.type = Op::Type::kSleep,
                   .line = 95,
                   .duration = static_cast<Micros>(Pick(1, 1500)) * kMillisecond});
    }
    return job;
  }

 private:
  uint64_t Pick(uint64_t low, uint64_t high) { return low + random_() % (high - low + 1); }
  Rank size() const { return tensor_ * stages_ * replicas_; }

  void AddGroups(JobPlan& plan, Rank stride, Rank count, std::vector<uint32_t>& group_of) const {
    for (Rank first = 0; count > 1 && first < size(); ++first) {
      if (group_of[first] != 0) continue;
      Ranks members;
      for (Rank i = 0; i < count; ++i) members.push_back(first + i * stride);
      const uint32_t id = plan.AddGroup(members);
      for (const Rank member : members) group_of[member] = id;
    }
  }

  void AddStep(Program& program, Rank rank, int64_t step, uint32_t tensor_group,
               uint32_t data_group) const {
    const auto add = [&](Op op, uint32_t inner_loop = 0) {
      op.loops = {10};
      if (inner_loop != 0) op.loops.push_back(inner_loop);
      op.step = step;
      program.push_back(std::move(op));
    };
    if (has_root_branch_)
      add({.line = rank == 0 ? 12U : 14U, .operation = "broadcast", .count = 3, .root = 0});
    const Rank stage = rank / tensor_ % stages_;
    const uint64_t tokens = 64 + (has_dynamic_sizes_ ? Mix(step, 7) % 64 : 0);
    for (const bool backward : {false, true}) {
      const uint32_t loop = backward ? 30 : 20;
      const bool has_source = backward ? stage + 1 < stages_ : stage > 0;
      const bool has_sink = backward ? stage > 0 : stage + 1 < stages_;
      const Rank source = backward ? rank + tensor_ : rank - tensor_;
      const Rank sink = backward ? rank - tensor_ : rank + tensor_;
      for (uint64_t micro = 0; micro < micro_batches_; ++micro) {
        if (has_source)
          add({.line = loop + 1, .operation = "recv", .count = tokens, .peer = source}, loop);
        if (tensor_group != 0)
          add({.line = loop + 2, .group = tensor_group, .count = tokens}, loop);
        if (has_sink)
          add({.line = loop + 3, .operation = "send", .count = tokens, .peer = sink}, loop);
      }
    }
    for (uint64_t bucket = 0; data_group != 0 && bucket < buckets_; ++bucket) {
      add({.line = 40, .group = data_group, .count = 1000 + bucket, .in_backward = true});
    }
    for (uint64_t key = 0; key < keys_; ++key) {
      add({.line = 51,
           .key = has_private_keys_ ? fmt::format("shard{}.{}", rank, key)
                                    : fmt::format("loss{}", key)},
          50);
    }
  }

  std::string AddFault(RandomJob& job) {
    Program& program = job.plan.programs[job.culprit];
    const auto first = std::ranges::find(program, kFirstFaultyStep + extra_steps_, &Op::step);
    const auto at = first + Pick(0, program.end() - first - 2);
    const std::string place = fmt::format(" at line {} of step {}", at->line, *at->step);
    switch (Pick(0, 8)) {
      case 0:
        program.erase(at);
        return "skips" + place;
      case 1:
        program.insert(at, {.line = 60,
                            .group = at->group,
                            .operation = "all_gather",
                            .step = at->step,
                            .loops = {10}});
        return "adds a call" + place;
      case 2:
        job.may_blame_two = has_dynamic_sizes_ && at->line > 20 && at->line < 40 &&
                            (at->operation != "all_reduce" || tensor_ == 2);
        // Gloo lets a receive offer too much room.
        at->count = at->operation == "recv" ? 10 : at->count + 200;
        return "passes another size" + place;
      case 3:
        at->dtype = at->operation == "recv" ? "float16" : "float64";
        return "passes another dtype" + place;
      case 4: {
        const int64_t step = *at->step;
        std::erase_if(program, [&](const Op& op) { return op.step == step; });
        return "drops the step" + place;
      }
      case 5:
        program.insert(at, {.type = Op::Type::kRaise, .line = 70, .exception = "IndexError"});
        return "raises" + place;
      case 6:
        program.insert(at, {.type = Op::Type::kExit});
        return "exits" + place;
      case 7:
        program.insert(
            at, {.type = Op::Type::kDie, .number = Pick(0, 1) == 0 ? 0U + SIGKILL : 0U + SIGSEGV});
        return "dies" + place;
      default:
        program.insert(at, {.type = Pick(0, 1) == 0 ? Op::Type::kSleep : Op::Type::kStop,
                            .line = 80,
                            .duration = 3600 * kSecond});
        return "hangs" + place;
    }
  }

  void AddGap(Program& program, int64_t before_step) {
    const size_t limit =
        std::ranges::find_if(program, [&](const Op& op) { return op.step >= before_step; }) -
        program.begin();
    const size_t begin = Pick(0, limit);
    program.insert(program.begin() + Pick(begin, limit), {.type = Op::Type::kGapEnd});
    program.insert(program.begin() + begin, {.type = Op::Type::kGapBegin});
  }

  std::mt19937_64 random_;
  const int64_t extra_steps_;
  Rank tensor_ = 1;
  Rank stages_ = 1;
  Rank replicas_ = 1;
  const int64_t steps_ = extra_steps_ + static_cast<int64_t>(Pick(5, 7));
  const uint64_t micro_batches_ = Pick(1, 3);
  const uint64_t buckets_ = Pick(1, 3);
  const uint64_t keys_ = Pick(1, 3);
  const bool has_root_branch_ = Pick(0, 2) == 0;
  const bool has_dynamic_sizes_ = Pick(0, 3) == 0;
  const bool has_private_keys_ = Pick(0, 4) == 0;
};

}  // namespace

RandomJob MakeRandomJob(uint64_t seed, bool with_fault, int64_t extra_steps, Rank most_ranks) {
  return Generator(seed, extra_steps, most_ranks).Make(with_fault);
}

}  // namespace lockstep::testing
