#include "tests/support/random_stream_job.h"

#include <fmt/core.h>

#include <algorithm>
#include <random>

#include "tests/support/stream_ops.h"

namespace lockstep::testing {
namespace {

// Each rank makes its share of one sequence of calls, so no tie or synchronisation between them can
// deadlock. The exception is a ring of groups, each of two neighbours: if its first rank swaps its
// two calls, that is a cycle exactly when each call of the ring is tied behind the one before.
class StreamJobGenerator {
 public:
  StreamJobGenerator(uint64_t seed, bool with_fault, bool is_brief)
      : random_(seed),
        fault_(with_fault ? static_cast<Fault>(Pick(1, 3)) : Fault::kNone),
        is_brief_(is_brief) {
    job_.options = ChooseOptions(seed);
    ChooseRing();
    for (uint64_t groups = Pick(0, 3); groups > 0; --groups) AddRandomGroup();
    const uint32_t last_group = job_.plan.groups.size() - 1;
    for (uint32_t line = 20, end = line + Pick(1, 6); line < end; ++line)
      ChooseExchange(line, Pick(0, last_group));
  }

  RandomStreamJob Make() {
    for (Rank rank = 0; rank < size_; ++rank) {
      Program& program = job_.plan.programs[rank];
      program = StartUp(rank);
      for (int64_t step = 0; step < steps_; ++step) {
        for (Op& op : Step(rank, step)) {
          op.step = step;
          op.loops.insert(op.loops.begin(), 10);
          program.push_back(std::move(op));
        }
      }
      program = std::move(program) + TearDown(rank);
    }
    if (OneIn(4)) AddReducingThreads();
    if (fault_ == Fault::kNone) AddHarmlessDelays();
    Describe();
    return std::move(job_);
  }

 private:
  enum class Fault { kNone, kOppositeOrder, kStuckGpu, kFaultyKernel };
  enum class Form { kReduce, kRaggedAllToAll, kMessage, kShift, kGraph };
  enum class Tie { kOnMainStream, kWaitAtOnce, kHostSynchronises, kWaitLater };
  struct Exchange {
    uint32_t line;
    uint32_t group;
    Form form;
    Tie tie;
    uint64_t count = 1;
  };

  uint64_t Pick(uint64_t low, uint64_t high) { return low + random_() % (high - low + 1); }
  bool OneIn(uint64_t cases) { return Pick(1, cases) == 1; }
  Micros PickMilliseconds(uint64_t most) {
    return static_cast<Micros>(Pick(0, most)) * kMillisecond;
  }
  bool IsGloo(uint32_t group) const { return job_.plan.traits[group].gloo; }
  bool IsMember(Rank rank, uint32_t group) const {
    return std::ranges::count(job_.plan.groups[group], rank) > 0;
  }
  // The first ranks of a shuffle that is the same with every standard library.
  Ranks PickRanks(size_t count) {
    Ranks ranks = job_.plan.groups[0];
    for (size_t i = 0; i < count; ++i) std::swap(ranks[i], ranks[Pick(i, size_ - 1)]);
    ranks.resize(count);
    return ranks;
  }

  SimulationOptions ChooseOptions(uint64_t seed) {
    SimulationOptions options{.nccl = true, .max_lookahead = std::nullopt, .seed = seed};
    options.duration = 600 * kSecond;
    options.settings.stall_after = (fault_ == Fault::kNone ? 60 : 10) * kSecond;
    options.settle_after_error = 5 * kSecond;
    options.ranks_per_host = OneIn(2) ? 8 : 2;
    // Without this, a cycle through a blocked host cannot be told from a slow rank.
    options.observes_synchronisation = fault_ != Fault::kNone || !OneIn(4);
    options.connects_on_first_use = OneIn(2);
    options.small_send_bytes = OneIn(2) ? 1024 : 0;
    options.max_finish_spread = repeats_ > 1 ? 0 : PickMilliseconds(80);
    options.max_report_delay = PickMilliseconds(400);
    if (OneIn(8)) options.late_reporter = Pick(0, size_ - 1);
    if (OneIn(2)) options.watchdog_delay = kSecond;
    return options;
  }

  void ChooseRing() {
    const Ranks ranks = PickRanks(Pick(2, size_));
    job_.culprit = ranks.front();
    const bool is_tied = fault_ != Fault::kNone || OneIn(2);
    swaps_ring_ = fault_ == Fault::kOppositeOrder || !is_tied;
    job_.may_warn = !is_tied;
    for (uint32_t i = 0; i < ranks.size(); ++i) {
      const auto [low, high] = std::minmax(ranks[i], ranks[(i + 1) % ranks.size()]);
      const uint32_t group = job_.plan.AddGroup({low, high}, {.gloo = is_tied && OneIn(6)});
      const Tie tie = is_tied ? static_cast<Tie>(Pick(0, 2)) : Tie::kWaitLater;
      ring_.push_back({60 + i, group, Form::kReduce, tie});
    }
  }

  void AddRandomGroup() {
    Ranks members = PickRanks(Pick(2, size_));
    std::ranges::sort(members);
    const uint32_t group =
        job_.plan.AddGroup(members, {.gloo = OneIn(4), .joined_by_programs = OneIn(3)});
    if (IsGloo(group) || members.size() == size_ || !OneIn(4)) return;
    Rank newcomer = 0;
    while (IsMember(newcomer, group)) ++newcomer;
    members.push_back(newcomer);
    job_.plan.AddGroup(members, {.joined_by_programs = true, .grown_from = group});
  }

  void ChooseExchange(uint32_t line, uint32_t group) {
    Form form = OneIn(2) ? Form::kReduce : static_cast<Form>(Pick(1, 4));
    if (IsGloo(group) && form != Form::kMessage) form = Form::kReduce;
    exchanges_.push_back(
        {line, group, form, static_cast<Tie>(Pick(0, 3)), OneIn(2) ? Pick(1, 64) : 100'000});
  }

  Op GraphOp(Op::Type type, const Exchange& exchange) const {
    const auto is_earlier_graph = [&](const Exchange& other) {
      return other.form == Form::kGraph && other.group == exchange.group &&
             other.line < exchange.line;
    };
    Op op{.type = type, .line = exchange.line, .group = exchange.group};
    op.operation = "graph_launch";
    op.captured = {{.line = 100 + exchange.line, .group = op.group, .count = exchange.count}};
    op.graph_ordinal = 1 + std::ranges::count_if(exchanges_, is_earlier_graph);
    return op;
  }

  Program StartUp(Rank rank) {
    Program program;
    for (uint32_t group = 0; group < job_.plan.groups.size(); ++group) {
      if (!job_.plan.traits[group].joined_by_programs || !IsMember(rank, group)) continue;
      const bool nonblocking = !IsGloo(group) && OneIn(2);
      program.push_back(
          {.type = Op::Type::kJoin, .line = 6, .group = group, .nonblocking = nonblocking});
      if (nonblocking)
        program = program + Program{HostPause(PickMilliseconds(is_brief_ ? 200 : 1500)),
                                    {.type = Op::Type::kAwait}};
    }
    for (const Exchange& exchange : exchanges_) {
      if (exchange.form == Form::kGraph && IsMember(rank, exchange.group))
        program.push_back(GraphOp(Op::Type::kCaptureGraph, exchange));
    }
    return program;
  }

  Program Step(Rank rank, int64_t step) {
    const bool is_odd = rank == job_.culprit && step == odd_step_;
    Program program{Kernel(PickMilliseconds(40))};
    if (is_odd && fault_ == Fault::kStuckGpu) program.push_back(Kernel(kForever));
    std::vector<Exchange> exchanges = ring_;
    if (is_odd && swaps_ring_) std::swap(exchanges.front(), exchanges.back());
    exchanges.insert(exchanges.end(), exchanges_.begin(), exchanges_.end());
    Program later;
    for (const Exchange& exchange : exchanges) {
      if (!IsMember(rank, exchange.group)) continue;
      program = std::move(program) + Tied(exchange, Calls(exchange, rank, step));
      if (exchange.tie == Tie::kWaitLater) later.push_back(WaitForGroup(exchange.group));
    }
    program = std::move(program) + later;
    if (is_odd && fault_ == Fault::kFaultyKernel)
      program.push_back(FaultyKernel(OneIn(2) ? kIllegalAddress : kDeviceAssert));
    for (uint64_t key = 0; key < repeats_; ++key)
      program.push_back({.line = 81, .key = fmt::format("loss{}", key), .loops = {80}});
    if (step % steps_ahead_ == 0) program.push_back(SynchronizeStream());
    return program;
  }

  // One launch, or none.
  Program Calls(const Exchange& exchange, Rank rank, int64_t step) const {
    const Ranks& members = job_.plan.groups[exchange.group];
    Op call{.line = exchange.line, .group = exchange.group, .count = exchange.count};
    const auto message = [&](const char* operation, Rank peer) {
      Op op = call;
      op.operation = operation;
      op.peer = peer;
      return op;
    };
    switch (exchange.form) {
      case Form::kReduce:
        break;
      case Form::kRaggedAllToAll:
        call.operation = "all_to_all";
        for (const Rank peer : members) {
          call.send_counts.push_back(Mix(Mix(step + 1, rank), peer) % 5);
          call.receive_counts.push_back(Mix(Mix(step + 1, peer), rank) % 5);
        }
        break;
      case Form::kMessage:
        if (rank == members.front()) return {message("send", members.back())};
        return rank == members.back() ? Program{message("recv", members.front())} : Program{};
      case Form::kShift: {
        const size_t index = std::ranges::find(members, rank) - members.begin();
        Op receive = message("recv", members[(index + members.size() - 1) % members.size()]);
        receive.launched_with_previous = true;
        return {message("send", members[(index + 1) % members.size()]), receive};
      }
      case Form::kGraph:
        return {GraphOp(Op::Type::kCall, exchange)};
    }
    return {call};
  }

  Program Tied(const Exchange& exchange, Program calls) const {
    if (IsGloo(exchange.group)) return Program{SynchronizeStream()} + calls;
    if (exchange.tie == Tie::kOnMainStream) return calls;
    const uint32_t stream = StreamOfGroup(exchange.group);
    for (Op& call : calls) call.stream = stream;
    calls.insert(calls.begin(), WaitForStream(stream, kMainStream));
    if (exchange.tie == Tie::kWaitAtOnce) calls.push_back(WaitForGroup(exchange.group));
    if (exchange.tie == Tie::kHostSynchronises) calls.push_back(SynchronizeStream(stream));
    return calls;
  }

  Program TearDown(Rank rank) const {
    Program program{SynchronizeDevice()};
    for (const Exchange& exchange : exchanges_) {
      if (exchange.form == Form::kGraph && IsMember(rank, exchange.group))
        program.push_back(GraphOp(Op::Type::kDestroyGraph, exchange));
    }
    for (uint32_t group = job_.plan.groups.size(); destroys_groups_ && group-- > 0;) {
      if (!IsMember(rank, group)) continue;
      program.push_back(
          {.type = Op::Type::kClose, .line = 90, .group = group, .operation = "destroy"});
    }
    return program;
  }

  // As a saver or a logger has: a thread with a group and a stream of its own.
  void AddReducingThreads() {
    const uint32_t group = job_.plan.AddGroup(job_.plan.groups[0], {.gloo = OneIn(2)});
    job_.may_warn |= !IsGloo(group);
    for (Program& program : job_.plan.programs) {
      for (int round = 0; round < 4; ++round) {
        for (Op op : {HostPause(PickMilliseconds(300)), Op{.line = 200, .group = group},
                      SynchronizeStream()}) {
          op.thread = 1;
          op.stream = StreamOfGroup(group);
          program.push_back(std::move(op));
        }
      }
    }
  }

  void AddHarmlessDelays() {
    // One is in the step where the order may be opposite, so that the calls stay unfinished.
    for (const int64_t step : {odd_step_, static_cast<int64_t>(Pick(0, steps_ - 1))}) {
      Program& program = job_.plan.programs[Pick(0, size_ - 1)];
      const Micros duration = PickMilliseconds(is_brief_ ? 400 : 8000);
      const Op delay = OneIn(4) ? HostPause(duration)
                                : Kernel(duration, OneIn(2) ? kMainStream
                                                            : StreamOfGroup(Pick(1, ring_.size())));
      program.insert(std::ranges::find(program, step, &Op::step), delay);
    }
  }

  void Describe() {
    job_.description = fmt::format("{} ranks, {} groups, a ring of {}, {} steps", size_,
                                   job_.plan.groups.size(), ring_.size(), steps_);
    const char* oddity = "takes the ring in the opposite order";
    if (fault_ == Fault::kStuckGpu) {
      job_.kind = Kind::kStalled;
      oddity = "has a stuck GPU";
    } else if (fault_ == Fault::kFaultyKernel) {
      job_.kind = Kind::kExited;
      oddity = "has a kernel that faults";
    } else if (!swaps_ring_) {
      return;
    }
    job_.description += fmt::format(", rank {} {} in step {}", job_.culprit, oddity, odd_step_);
  }

  std::mt19937_64 random_;
  const Fault fault_;
  const bool is_brief_;
  // 70 steps of 64 calls are more than the 4,096 that the engine keeps of a group.
  const uint64_t repeats_ = !is_brief_ && OneIn(50) ? 64 : 1;
  const int64_t steps_ = static_cast<int64_t>(is_brief_      ? Pick(3, 4)
                                              : repeats_ > 1 ? Pick(70, 80)
                                              : OneIn(10)    ? Pick(35, 50)
                                                             : Pick(6, 9));
  // Late, so that the earlier steps have shown what is usual. In the first step, connecting would
  // tie the calls.
  const int64_t odd_step_ = steps_ - static_cast<int64_t>(Pick(1, is_brief_ ? 2 : 3));
  const int64_t steps_ahead_ = static_cast<int64_t>(Pick(1, 3));
  const Rank size_ = Pick(2, is_brief_ ? 3 : steps_ < 10 && OneIn(4) ? 12 : 5);
  const bool destroys_groups_ = OneIn(2);
  RandomStreamJob job_{JobPlan(size_)};
  std::vector<Exchange> ring_;
  std::vector<Exchange> exchanges_;
  bool swaps_ring_ = false;
};

}  // namespace

RandomStreamJob MakeRandomStreamJob(uint64_t seed, bool with_fault, bool is_brief) {
  return StreamJobGenerator(seed, with_fault, is_brief).Make();
}

}  // namespace lockstep::testing
