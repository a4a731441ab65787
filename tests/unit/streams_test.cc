// Faults that only streams, events, graphs and NCCL's blocking calls explain, each beside a correct
// job that looks like it.
#include <algorithm>

#include "tests/support/stream_ops.h"
#include "tests/unit/scripted_job.h"

namespace lockstep::testing {
namespace {

constexpr int64_t kStepsWithStreams = 6;
constexpr int64_t kOddStep = 4;
// Longer than any cycle takes to confirm, and shorter than kStreamsStallAfter.
constexpr Micros kLongDelay = 8 * kSecond;
constexpr Micros kStreamsStallAfter = 20 * kSecond;

// For what is proved: no wait is long enough to be an error by itself.
SimulationOptions WithoutThreshold() {
  return {.nccl = true,
          .max_lookahead = std::nullopt,
          .duration = 60 * kSecond,
          .max_finish_spread = 60 * kMillisecond};
}

SimulationOptions WithThreshold() {
  SimulationOptions options = WithoutThreshold();
  options.settings.stall_after = kStreamsStallAfter;
  return options;
}

// Each step ends by reading a result, as a training loop does.
JobPlan Steps(Rank ranks, const std::function<Program(Rank, int64_t)>& body) {
  return Loop(ranks, kStepsWithStreams, [&](Rank rank, int64_t step) {
    return body(rank, step) + Program{SynchronizeDevice()};
  });
}

Program If(bool condition, const Program& program) { return condition ? program : Program{}; }

std::vector<Finding> ErrorsAmong(std::vector<Finding> findings) {
  std::erase_if(findings, [](const Finding& each) { return each.severity != Severity::kError; });
  return findings;
}

Finding ExpectOneError(const Report& report, Kind kind) {
  const std::vector<Finding> errors = ErrorsAmong(report.findings);
  EXPECT_THAT(errors, SizeIs(1)) << TextReport(report);
  if (errors.empty()) return {};
  EXPECT_EQ(errors[0].kind, kind) << TextReport(report);
  return errors[0];
}

Finding ExpectOneError(const SimulationResult& result, Kind kind) {
  EXPECT_FALSE(result.job_succeeded);
  return ExpectOneError(result.report, kind);
}

template <typename Outcome>
Finding ExpectOneError(const Outcome& outcome, Kind kind, const Ranks& culprits) {
  Finding error = ExpectOneError(outcome, kind);
  EXPECT_EQ(error.culprits, culprits) << error.summary;
  return error;
}

// Not even one that is withdrawn later, since it would have ended the job.
void ExpectNoErrorEver(const SimulationResult& result) {
  EXPECT_TRUE(result.job_succeeded);
  EXPECT_THAT(ErrorsAmong(result.changes), IsEmpty());
}

void ExpectClean(const SimulationResult& result) {
  ExpectNoErrorEver(result);
  EXPECT_EQ(result.report.verdict, Verdict::kOk) << TextReport(result.report);
}

// ---- Groups in opposite orders -----------------------------------------------------------------

// Group i + 1 is of rank i and the next. Each rank makes its two calls in the order of the groups,
// except that rank 0 swaps them once. `use` gives the step from a rank's first and second call.
JobPlan RingOfGroups(Rank ranks,
                     const std::function<Program(const Op&, const Op&, bool is_odd_step)>& use) {
  JobPlan plan = Steps(ranks, [&](Rank rank, int64_t step) {
    uint32_t first = rank == 0 ? 1 : rank;
    uint32_t second = rank == 0 ? ranks : rank + 1;
    if (rank == 0 && step == kOddStep) std::swap(first, second);
    return use({.line = 20 + first, .group = first}, {.line = 20 + second, .group = second},
               step == kOddStep);
  });
  for (Rank rank = 0; rank + 1 < ranks; ++rank) plan.AddGroup({rank, rank + 1});
  plan.AddGroup({0, ranks - 1});
  return plan;
}

class StreamsInARing : public ::testing::TestWithParam<Rank> {};
INSTANTIATE_TEST_SUITE_P(Groups, StreamsInARing, ::testing::Values(2, 3, 7),
                         ::testing::PrintToStringParamName());

TEST_P(StreamsInARing, TiedByEventsAreADeadlock) {
  const JobPlan plan = RingOfGroups(GetParam(), [](const Op& first, const Op& second, bool) {
    return AsyncThenWait(first) + AsyncThenWait(second);
  });
  const Finding error = ExpectOneError(Simulate(plan, WithoutThreshold()), Kind::kDeadlock, {0});
  EXPECT_THAT(error.waits, SizeIs(GetParam()));
}

TEST_P(StreamsInARing, TiedByTheHostAreADeadlock) {
  const JobPlan plan = RingOfGroups(GetParam(), [](const Op& first, const Op& second, bool) {
    return AsyncThenWait(first) + Program{SynchronizeStream()} + AsyncThenWait(second);
  });
  ExpectOneError(Simulate(plan, WithoutThreshold()), Kind::kDeadlock, {0});
}

TEST_P(StreamsInARing, WithoutATieAreNoErrorBehindLongKernels) {
  // Each rank's second call has not started while its first has, just as in the deadlock.
  const JobPlan plan = RingOfGroups(GetParam(), [](const Op& first, const Op& second, bool odd) {
    return Async(first) + If(odd, {Kernel(kLongDelay, StreamOfGroup(second.group))}) +
           Async(second) + Program{WaitForGroup(first.group), WaitForGroup(second.group)};
  });
  ExpectNoErrorEver(Simulate(plan, WithThreshold()));
}

TEST(Streams, AnOppositeOrderWithoutATieIsAWarning) {
  const JobPlan plan = RingOfGroups(
      2, [](const Op& first, const Op& second, bool) { return Async(first) + Async(second); });
  const SimulationResult result = Simulate(plan, WithThreshold());
  ExpectNoErrorEver(result);
  EXPECT_EQ(Only(result.report).severity, Severity::kWarning);
}

TEST(Streams, ATieOnOneRankAloneIsNoDeadlock) {
  const JobPlan plan = RingOfGroups(2, [](const Op& first, const Op& second, bool odd) {
    if (first.group > second.group) return AsyncThenWait(first) + AsyncThenWait(second);
    return Async(first) + If(odd, {Kernel(kLongDelay, StreamOfGroup(second.group))}) +
           Async(second);
  });
  ExpectNoErrorEver(Simulate(plan, WithThreshold()));
}

TEST(Streams, OneCommunicatorKeepsItsOrderAcrossStreams) {
  // Both large sends come first, so neither receive can run, though its stream is free.
  const JobPlan plan = Steps(2, [](Rank rank, int64_t step) {
    const Op send{.line = 21, .operation = "send", .count = 1 << 20, .peer = 1 - rank};
    const Op receive{
        .line = 22, .operation = "recv", .count = 1 << 20, .peer = 1 - rank, .stream = 2};
    return rank == 0 || step == kOddStep ? Program{send, receive} : Program{receive, send};
  });
  ExpectOneError(Simulate(plan, WithoutThreshold()), Kind::kDeadlock, {1});
}

// ---- A call behind another stream's ------------------------------------------------------------

// Rank 1 is late for group 1, and rank 0's call with rank 2 is tied behind that one.
JobPlan QueuedBehindALateRank(Micros delay) {
  JobPlan plan = Steps(3, [&](Rank rank, int64_t step) {
    return If(rank == 1 && step == kOddStep, {HostPause(delay)}) +
           If(rank != 2, AsyncThenWait({.line = 21, .group = 1})) +
           If(rank != 1, AsyncThenWait({.line = 22, .group = 2}));
  });
  plan.AddGroup({0, 1});
  plan.AddGroup({0, 2});
  return plan;
}

TEST(Streams, ACallQueuedBehindAStuckOneIsNoSecondFault) {
  const Finding error = ExpectOneError(Simulate(QueuedBehindALateRank(kForever), WithThreshold()),
                                       Kind::kStalled, {1});
  EXPECT_THAT(error.waiting, ElementsAre(0, 2));
}

TEST(Streams, ACallQueuedBehindASlowOneIsNothing) {
  ExpectClean(Simulate(QueuedBehindALateRank(kLongDelay), WithThreshold()));
}

// ---- NCCL and Gloo -----------------------------------------------------------------------------

// Rank 1 once meets its peer on Gloo before it launches the NCCL call, and not after.
JobPlan NcclThenGloo(bool reads_result_first) {
  JobPlan plan = Steps(2, [&](Rank rank, int64_t step) {
    const Program nccl =
        AsyncThenWait({.line = 21}) + If(reads_result_first, {SynchronizeStream()});
    const Program gloo{{.line = 22, .group = 1, .operation = "barrier"}};
    if (step != kOddStep) return nccl + gloo;
    return rank == 1 ? gloo + nccl : nccl + If(!reads_result_first, {HostPause(kLongDelay)}) + gloo;
  });
  plan.AddGroup({0, 1}, {.gloo = true});
  return plan;
}

TEST(Streams, ACycleThroughNcclAndGlooIsADeadlock) {
  const Finding error =
      ExpectOneError(Simulate(NcclThenGloo(true), WithoutThreshold()), Kind::kDeadlock, {1});
  EXPECT_THAT(error.waits, SizeIs(2));
}

TEST(Streams, AHostThatIsNotBlockedClosesNoCycleThroughGloo) {
  ExpectNoErrorEver(Simulate(NcclThenGloo(false), WithThreshold()));
}

TEST(Streams, ABlockedThreadDoesNotHoldUpAnotherThreadsCall) {
  // Rank 0's main thread waits for rank 1, which waits for what rank 0's second thread does late.
  JobPlan plan(2);
  plan.AddGroup({0, 1}, {.gloo = true});
  const Op barrier{.line = 22, .group = 1, .operation = "barrier"};
  Program late{barrier, HostPause(kLongDelay), barrier};
  for (Op& op : late) op.thread = 1;
  plan.programs[0] = Program{{.line = 21}, SynchronizeStream()} + late;
  plan.programs[1] = {barrier, barrier, {.line = 21}};
  ExpectNoErrorEver(Simulate(plan, WithThreshold()));
}

// ---- A GPU or the transport --------------------------------------------------------------------

// The hosts never wait, so all have entered every call.
JobPlan KernelOnRank2(const Op& kernel) {
  return Loop(4, kStepsWithStreams, [&](Rank rank, int64_t step) {
    return If(rank == 2 && step == kOddStep, {kernel}) + AsyncThenWait(Gradients());
  });
}

TEST(Streams, AGpuThatHasNotReachedTheCallIsNamed) {
  const Finding error = ExpectOneError(Simulate(KernelOnRank2(Kernel(kForever)), WithThreshold()),
                                       Kind::kStalled, {2});
  EXPECT_THAT(error.waiting, ElementsAre(0, 1, 3));
}

TEST(Streams, ALongKernelIsNothing) {
  ExpectClean(Simulate(KernelOnRank2(Kernel(kLongDelay)), WithThreshold()));
}

TEST(Streams, OnlyACallThatEveryGpuHasStartedIsTheTransports) {
  SimulationOptions options = WithThreshold();
  options.stuck_line = Gradients().line;
  ExpectOneError(Simulate(KernelOnRank2(Kernel(0)), options), Kind::kTransport, {});
}

TEST(Streams, ACallThatNoGpuHasReachedIsNotTheTransports) {
  const JobPlan plan = Steps(3, [](Rank, int64_t step) {
    return If(step == kOddStep, {Kernel(kForever)}) + AsyncThenWait(Gradients());
  });
  ExpectOneError(Simulate(plan, WithThreshold()), Kind::kStalled, {0, 1, 2});
}

TEST(Streams, MembersThatFinishAndReportSecondsApartAreNothing) {
  SimulationOptions options = WithThreshold();
  options.max_finish_spread = 4 * kSecond;
  options.late_reporter = 1;
  ExpectClean(Simulate(KernelOnRank2(Kernel(0)), options));
}

// ---- A kernel that faults ----------------------------------------------------------------------

TEST(Streams, AFaultedGpuIsNamedWhileAllRanksLive) {
  for (const uint32_t code : {kIllegalAddress, kDeviceAssert})
    ExpectOneError(Simulate(KernelOnRank2(FaultyKernel(code)), WithoutThreshold()), Kind::kExited,
                   {2});
}

TEST(Streams, AFaultedGpuIsStillNamedAfterTheWatchdogHasAbortedEverybody) {
  SimulationOptions options = WithThreshold();
  for (const Micros delay : {5 * kSecond, 200 * kMillisecond}) {
    options.watchdog_delay = delay;
    ExpectOneError(Simulate(KernelOnRank2(FaultyKernel(kIllegalAddress)), options), Kind::kExited,
                   {2});
  }
  options.late_reporter = 2;  // So its peers are seen to die first.
  ExpectOneError(Simulate(KernelOnRank2(FaultyKernel(kIllegalAddress)), options), Kind::kExited,
                 {2});
}

// ---- Closing -----------------------------------------------------------------------------------

Op Closing(uint32_t group, const std::string& operation) {
  return {.type = Op::Type::kClose, .line = 90 + group, .group = group, .operation = operation};
}

JobPlan ClosesInOppositeOrders(const std::string& operation) {
  JobPlan plan = Steps(3, [](Rank, int64_t) {
    return Program{{.line = 21, .group = 1}, {.line = 22, .group = 2}};
  });
  plan.AddGroup({0, 1, 2});
  plan.AddGroup({0, 1, 2});
  for (Rank rank = 0; rank < 3; ++rank) {
    plan.programs[rank].push_back(Closing(rank == 1 ? 2 : 1, operation));
    plan.programs[rank].push_back(Closing(rank == 1 ? 1 : 2, operation));
  }
  return plan;
}

void ExpectNoErrorBeforeTheThreshold(const JobPlan& plan) {
  SimulationOptions options = WithThreshold();
  options.duration = kStreamsStallAfter - kSecond;
  EXPECT_THAT(ErrorsAmong(Simulate(plan, options).changes), IsEmpty());
}

TEST(Streams, ClosingInOppositeOrdersIsADeadlockPastTheThreshold) {
  for (const char* operation : {"destroy", "finalize"}) {
    const JobPlan plan = ClosesInOppositeOrders(operation);
    const Finding error = ExpectOneError(Simulate(plan, WithThreshold()), Kind::kDeadlock);
    EXPECT_THAT(error.culprits, Contains(1));
    ExpectNoErrorBeforeTheThreshold(plan);
  }
}

TEST(Streams, ClosingInOppositeOrdersOnSeparateHostsIsNothing) {
  SimulationOptions options = WithThreshold();
  options.ranks_per_host = 1;
  ExpectClean(Simulate(ClosesInOppositeOrders("destroy"), options));
}

TEST(Streams, ClosingThatWaitsForASlowPeerIsNothing) {
  JobPlan plan = Steps(2, [](Rank, int64_t) { return Program{Gradients()}; });
  plan.programs[1].push_back(HostPause(kLongDelay));
  for (Program& program : plan.programs) program.push_back(Closing(0, "destroy"));
  ExpectClean(Simulate(plan, WithThreshold()));
}

Op Capture(const Program& calls) {
  return {.type = Op::Type::kCaptureGraph, .line = 7, .captured = calls};
}

Op LaunchGraph(uint32_t ordinal, const Program& calls) {
  return {.line = 24, .operation = "graph_launch", .captured = calls, .graph_ordinal = ordinal};
}

JobPlan ClosesWithAGraph(const std::string& operation, bool destroys_graph) {
  const Program graph{{.line = 8}};
  JobPlan plan = Steps(2, [&](Rank, int64_t) { return Program{LaunchGraph(1, graph)}; });
  for (Program& program : plan.programs) {
    program = Program{Capture(graph)} + program +
              If(destroys_graph, {{.type = Op::Type::kDestroyGraph}}) +
              Program{Closing(0, operation)};
  }
  return plan;
}

TEST(Streams, ClosingWithALiveGraphIsAStallPastTheThreshold) {
  for (const char* operation : {"destroy", "abort"}) {
    const JobPlan plan = ClosesWithAGraph(operation, false);
    const Finding error = ExpectOneError(Simulate(plan, WithThreshold()), Kind::kStalled, {0, 1});
    EXPECT_THAT(error.summary, HasSubstr("graph"));
    ExpectNoErrorBeforeTheThreshold(plan);
  }
}

TEST(Streams, ClosingAfterTheGraphIsDestroyedIsNothing) {
  ExpectClean(Simulate(ClosesWithAGraph("destroy", true), WithThreshold()));
}

TEST(Streams, AGraphThatAnotherThreadDestroysDuringTheCloseIsNothing) {
  JobPlan plan = ClosesWithAGraph("destroy", false);
  for (Program& program : plan.programs) {
    program.push_back({.type = Op::Type::kSleep, .duration = kLongDelay, .thread = 1});
    program.push_back({.type = Op::Type::kDestroyGraph, .thread = 1});
    program.push_back(HostPause(2 * kStreamsStallAfter));  // The wait must not go on counting.
  }
  ExpectClean(Simulate(plan, WithThreshold()));
}

// ---- First use ---------------------------------------------------------------------------------

SimulationOptions Connecting(SimulationOptions options) {
  options.connects_on_first_use = true;
  options.small_send_bytes = 1024;
  return options;
}

JobPlan SmallSendsFirst(bool is_connected) {
  JobPlan plan(2);
  for (Rank rank = 0; rank < 2; ++rank) {
    const Op send{.line = 21, .operation = "send", .peer = 1 - rank};
    const Op receive{.line = 22, .operation = "recv", .peer = 1 - rank};
    plan.programs[rank] =
        If(is_connected, rank == 0 ? Program{send, receive} : Program{receive, send}) +
        Program{send, Kernel(kLongDelay), receive};
  }
  return plan;
}

TEST(Streams, SmallSendsThatBothBlockOnFirstUseAreADeadlock) {
  ExpectOneError(Simulate(SmallSendsFirst(false), Connecting(WithoutThreshold())), Kind::kDeadlock,
                 {0, 1});
}

TEST(Streams, SmallSendsThatCompleteAloneAreNoError) {
  ExpectNoErrorEver(Simulate(SmallSendsFirst(true), Connecting(WithThreshold())));
}

TEST(Streams, SmallSendsBehindLongKernelsAreNoError) {
  JobPlan plan = SmallSendsFirst(true);
  for (Program& program : plan.programs) program.insert(program.begin() + 2, Kernel(kLongDelay));
  ExpectNoErrorEver(Simulate(plan, Connecting(WithThreshold())));
}

TEST(Streams, FirstUsesInOppositeOrdersAreADeadlockWithoutATie) {
  JobPlan plan(3);
  const Program first = Async({.line = 21, .group = plan.AddGroup({0, 1, 2})});
  const Program second = Async({.line = 22, .group = plan.AddGroup({0, 1, 2})});
  plan.programs = {first + second, second + first, first + second};
  ExpectOneError(Simulate(plan, Connecting(WithoutThreshold())), Kind::kDeadlock, {1});
}

JobPlan FirstUseOfALatePeer(Micros delay) {
  JobPlan plan(3);
  plan.programs[0] = {{.line = 21, .operation = "send", .peer = 1}, {.line = 23}};
  plan.programs[1] = {HostPause(delay), {.line = 22, .operation = "recv"}, {.line = 23}};
  plan.programs[2] = {{.line = 23}};
  return plan;
}

TEST(Streams, FirstUseIsAWaitLikeAnyOther) {
  ExpectOneError(Simulate(FirstUseOfALatePeer(kForever), Connecting(WithThreshold())),
                 Kind::kStalled, {1});
  ExpectClean(Simulate(FirstUseOfALatePeer(kLongDelay), Connecting(WithThreshold())));
}

// ---- Graphs ------------------------------------------------------------------------------------

// All capture both graphs and replay them in turn, but rank 2 once takes the other.
JobPlan ReplaysTheOtherGraph(const std::function<Program(Rank, uint32_t ordinal)>& graph) {
  JobPlan plan = Steps(3, [&](Rank rank, int64_t step) {
    const uint32_t ordinal = 1 + (step + (rank == 2 && step == kOddStep ? 1 : 0)) % 2;
    return Program{LaunchGraph(ordinal, graph(rank, ordinal))};
  });
  for (Rank rank = 0; rank < 3; ++rank) {
    plan.programs[rank] =
        Program{Capture(graph(rank, 1)), Capture(graph(rank, 2))} + plan.programs[rank];
  }
  return plan;
}

TEST(Streams, ReplaysOfDifferentGraphsAreAMismatch) {
  const JobPlan plan = ReplaysTheOtherGraph(
      [](Rank, uint32_t ordinal) { return Program{{.line = 8, .count = uint64_t{8} * ordinal}}; });
  ExpectOneError(Simulate(plan, WithoutThreshold()), Kind::kMismatch, {2});
}

TEST(Streams, GraphsThatDifferOnlyInTheOrderOfTheirCallsAreAMismatch) {
  const JobPlan plan = ReplaysTheOtherGraph([](Rank, uint32_t ordinal) {
    return Program{{.line = 8, .count = ordinal}, {.line = 8, .count = 3 - ordinal}};
  });
  ExpectOneError(Simulate(plan, WithoutThreshold()), Kind::kMismatch, {2});
}

TEST(Streams, GraphsThatDifferOnlyInASendAreAMismatch) {
  const JobPlan plan = ReplaysTheOtherGraph([](Rank rank, uint32_t ordinal) {
    const Op message{.line = 9,
                     .operation = rank == 2 ? "send" : "recv",
                     .count = uint64_t{8} * ordinal,
                     .peer = 2 - rank};
    return Program{{.line = 8}} + If(rank != 1, {message});
  });
  const Finding error = ExpectOneError(Simulate(plan, WithoutThreshold()), Kind::kMismatch);
  EXPECT_THAT(error.culprits, ::testing::AnyOf(ElementsAre(2), ElementsAre(0, 2)));
}

TEST(Streams, TwoGraphsWithEqualCallsMayBeMixed) {
  const JobPlan plan = ReplaysTheOtherGraph([](Rank, uint32_t) { return Program{{.line = 8}}; });
  ExpectClean(Simulate(plan, WithThreshold()));
}

// ---- all_to_all --------------------------------------------------------------------------------

Op RaggedExchange(Rank rank, int64_t step, const std::string& key) {
  Op call{.line = 22, .operation = "all_to_all", .key = key, .loops = {20}};
  for (Rank peer = 0; peer < 3; ++peer) {
    call.send_counts.push_back((rank + 2 * peer + step + key.size()) % 4);
    call.receive_counts.push_back((peer + 2 * rank + step + key.size()) % 4);
  }
  return call;
}

JobPlan RaggedExchanges(const std::function<void(Program&)>& change_on_rank_1) {
  return Steps(3, [&](Rank rank, int64_t step) {
    Program program{RaggedExchange(rank, step, "tokens"), RaggedExchange(rank, step, "gates"),
                    Gradients()};
    if (rank == 1 && step == kOddStep) change_on_rank_1(program);
    return program;
  });
}

TEST(Streams, ARaggedAllToAllIsNothing) {
  ExpectClean(Simulate(RaggedExchanges([](Program&) {}), WithThreshold()));
}

TEST(Streams, ASkippedRaggedAllToAllIsOneCallWithItsKey) {
  const JobPlan plan = RaggedExchanges([](Program& step) { step.erase(step.begin() + 1); });
  const Finding error = ExpectOneError(Simulate(plan, WithoutThreshold()), Kind::kSkipped, {1});
  EXPECT_THAT(error.summary, HasSubstr("gates"));
  EXPECT_TRUE(error.aligned.has_value());
}

TEST(Streams, ARaggedAllToAllWithAWrongCountIsAMismatch) {
  const JobPlan plan = RaggedExchanges([](Program& step) { step[0].send_counts[2] += 100; });
  const Finding error = ExpectOneError(Simulate(plan, WithoutThreshold()), Kind::kMismatch);
  EXPECT_THAT(error.culprits, ::testing::AnyOf(ElementsAre(1), ElementsAre(1, 2)));
}

TEST(Streams, AnAllToAllPairsWithAPeersSendsAndReceives) {
  const JobPlan plan = Steps(3, [](Rank rank, int64_t step) {
    Program exchange{{.line = 21, .operation = "all_to_all", .made_of_messages = true}};
    if (rank == 1) exchange.clear();
    for (const Rank peer : rank == 1 ? Ranks{0, 2} : Ranks{}) {
      for (const char* operation : {"send", "recv"}) {
        exchange.push_back({.line = 23,
                            .operation = operation,
                            .peer = peer,
                            .launched_with_previous = !exchange.empty()});
      }
    }
    return If(rank == 2 && step == kOddStep, {Kernel(kLongDelay)}) + exchange +
           Program{Gradients()};
  });
  ExpectNoErrorEver(Simulate(plan, WithThreshold()));
}

// ---- Forming groups ----------------------------------------------------------------------------

Op Joining(uint32_t group, bool nonblocking) {
  return {.type = Op::Type::kJoin, .line = 6, .group = group, .nonblocking = nonblocking};
}

Op Polling() { return {.type = Op::Type::kAwait}; }

TEST(Streams, AnInitThatIsPolledLateIsNothing) {
  JobPlan plan(3);
  plan.traits[0].joined_by_programs = true;
  for (Program& program : plan.programs)
    program = {Joining(0, true), HostPause(2 * kStreamsStallAfter), Polling(), Gradients()};
  ExpectClean(Simulate(plan, WithThreshold()));
}

TEST(Streams, NonblockingInitsInOppositeOrdersAreNothing) {
  JobPlan plan(2);
  const Op first = Joining(plan.AddGroup({0, 1}, {.joined_by_programs = true}), true);
  const Op second = Joining(plan.AddGroup({0, 1}, {.joined_by_programs = true}), true);
  plan.programs = {{first, HostPause(kLongDelay), second, Polling(), {.group = 1}},
                   {second, HostPause(kLongDelay), first, Polling(), {.group = 1}}};
  ExpectClean(Simulate(plan, WithThreshold()));
}

TEST(Streams, ARankThatNeverComesToANonblockingInitIsNamed) {
  JobPlan plan(3);
  const uint32_t group = plan.AddGroup({0, 1, 2}, {.joined_by_programs = true});
  for (Rank rank = 0; rank < 3; ++rank) {
    plan.programs[rank] = If(rank == 1, {HostPause(kForever)}) +
                          Program{Joining(group, true), Polling(), {.group = group}};
  }
  ExpectOneError(Simulate(plan, WithThreshold()), Kind::kInit, {1});
}

JobPlan SplitsWithoutBlocking(Micros delay_of_rank_1, Micros delay_before_polling) {
  JobPlan plan(3);
  const uint32_t child = plan.AddGroup({0, 1, 2}, {.joined_by_programs = true});
  for (Rank rank = 0; rank < 3; ++rank) {
    plan.programs[rank] = If(rank == 1, {HostPause(delay_of_rank_1)}) +
                          Program{{.line = 6, .operation = "split", .nonblocking = true},
                                  HostPause(delay_before_polling),
                                  Polling(),
                                  Joining(child, false),
                                  {.group = child}};
  }
  return plan;
}

TEST(Streams, ANonblockingSplitThatIsPolledLateIsNothing) {
  ExpectClean(Simulate(SplitsWithoutBlocking(kSecond, 2 * kStreamsStallAfter), WithThreshold()));
}

TEST(Streams, ARankThatNeverComesToANonblockingSplitIsNamed) {
  ExpectOneError(Simulate(SplitsWithoutBlocking(kForever, 0), WithThreshold()), Kind::kInit, {1});
}

// Ranks 0 and 1 grow their group by rank 2, whose records arrive before rank 0's alias.
SimulationResult GrowAndReduce(uint64_t newcomers_last_count) {
  JobPlan plan = Steps(3, [&](Rank rank, int64_t step) {
    const uint64_t count = rank == 2 && step == kStepsWithStreams - 1 ? newcomers_last_count : 1;
    return Program{{.line = 21, .group = 2, .count = count}};
  });
  plan.AddGroup({0, 1, 2}, {.joined_by_programs = true, .grown_from = plan.AddGroup({0, 1})});
  for (Program& program : plan.programs) program.insert(program.begin(), Joining(2, false));
  SimulationOptions options = WithThreshold();
  options.late_reporter = 0;
  return Simulate(plan, options);
}

TEST(Streams, ANewcomerThatIsHeardOfBeforeItsAliasIsNothing) { ExpectClean(GrowAndReduce(1)); }

TEST(Streams, ANewcomersCallsAreCheckedOnceItsAliasHasArrived) {
  ExpectOneError(GrowAndReduce(2), Kind::kMismatch, {2});
}

// ---- One thread with several GPUs --------------------------------------------------------------

class OneThreadWithTwoGpus : public ScriptedJob {
 protected:
  // Process `index` of two holds the members 2 * index and the next of one communicator.
  FakeProcess& StartProcess(Rank index) {
    FakeProcess& process = Start({.rank = index, .world_size = 2, .nccl = true});
    for (uint32_t gpu = 0; gpu < 2; ++gpu) {
      pb::Group member;
      member.set_id(gpu);
      member.set_key(77);
      member.set_rank(2 * index + gpu);
      member.set_size(4);
      process.Announce(member, World(4));
      process.BeginJoin({.group = gpu});
    }
    return process;
  }

  // Each default stream is another on each GPU. They have started, and are left unfinished.
  static std::vector<uint64_t> Launch(FakeProcess& process, uint32_t first_gpu) {
    process.EndJoin(0);
    process.EndJoin(1);
    std::vector<uint64_t> calls;
    for (const uint32_t gpu : {first_gpu, 1 - first_gpu}) {
      calls.push_back(process.Enter(
          {.line = 21, .group = gpu, .stream = 1 + gpu, .launched_with_previous = !calls.empty()}));
    }
    process.Progress(calls.front(), true);
    return calls;
  }
};

TEST_F(OneThreadWithTwoGpus, ALongCallIsNothing) {
  FakeProcess& first = StartProcess(0);
  FakeProcess& second = StartProcess(1);
  const std::vector<uint64_t> first_calls = Launch(first, 0);
  const std::vector<uint64_t> second_calls = Launch(second, 1);
  After(kLongDelay);
  for (const uint64_t call : first_calls) first.Finish(call);
  for (const uint64_t call : second_calls) second.Finish(call);
  EXPECT_EQ(After(20 * kSecond).verdict, Verdict::kOk);
  EXPECT_EQ(worst_said_, Severity::kNote);
}

TEST_F(OneThreadWithTwoGpus, AProcessThatDoesNotCallIsNamed) {
  Launch(StartProcess(0), 0);
  FakeProcess& absent = StartProcess(1);
  absent.EndJoin(0);
  absent.EndJoin(1);
  // As its launcher numbers it, or as the communicator does.
  EXPECT_THAT(ExpectOneError(After(20 * kSecond), Kind::kStalled).culprits,
              ::testing::AnyOf(ElementsAre(1), ElementsAre(2, 3)));
}

}  // namespace
}  // namespace lockstep::testing
