// Healthy jobs that resemble faulty ones, each beside the fault that it resembles.
#include <csignal>

#include "collector/model/model.h"
#include "tests/unit/scripted_job.h"

namespace lockstep::testing {
namespace {

using ::testing::Not;

class Jobs : public ScriptedJob {
 protected:
  using Processes = std::vector<FakeProcess*>;
  static constexpr uint32_t kPort = 29500;
  static constexpr uint32_t kLauncherPid = 50;
  static constexpr Micros kWeek = 7 * 86'400 * kSecond;

  FakeProcess& StartRank(FakeProcess::Options options) {
    options.pid = next_pid_++;
    if (options.store_port == 0) options.store_port = kPort;
    return Start(std::move(options));
  }

  static void JoinWorld(FakeProcess& rank, Rank size) {
    rank.Meet(size);
    rank.Join(0, World(size));
    rank.EndJoin(0);
  }

  // Two ranks that have met at a store. `options.launcher_rank` is that of the first.
  Processes StartPair(FakeProcess::Options options = {}) {
    Processes ranks;
    options.world_size = std::max(options.world_size, 2U);
    for (options.rank = 0; options.rank < 2; ++options.rank) {
      ranks.push_back(&StartRank(options));
      JoinWorld(*ranks.back(), 2);
      if (options.launcher_rank) ++*options.launcher_rank;
    }
    return ranks;
  }

  FakeProcess& StartLauncher() {
    FakeProcess& launcher = Start({.world_size = 0, .pid = kLauncherPid});
    After(kSecond);
    return launcher;
  }

  static void AllMake(const Processes& ranks, const Op& op) {
    for (FakeProcess* rank : ranks) rank->Finish(rank->Enter(op));
  }

  static uint64_t WaitIn(FakeProcess& rank, const Op& op) {
    const uint64_t call = rank.Enter(op);
    rank.Block(call, op.thread);
    return call;
  }

  // The second rank leaves the size that both have kept to.
  Finding AfterAMismatchIn(const Processes& pair, uint32_t group = 0) {
    for (int step = 0; step < 4; ++step) AllMake(pair, {.line = 40, .group = group, .count = 7});
    WaitIn(*pair[0], {.line = 40, .group = group, .count = 7});
    WaitIn(*pair[1], {.line = 40, .group = group, .count = 8});
    const Finding finding = Only(After(2 * kSecond));
    EXPECT_EQ(finding.kind, Kind::kMismatch);
    EXPECT_EQ(finding.severity, Severity::kError);
    EXPECT_TRUE(finding.ends_job);
    return finding;
  }

  // Each makes calls that the other's would not match.
  Report AfterBothWork(const Processes& one, const Processes& other) {
    AllMake(one, {.line = 11, .count = 100});
    AllMake(other, {.line = 12, .count = 200});
    const Report report = After(20 * kSecond);
    EXPECT_THAT(report.findings, IsEmpty());
    EXPECT_THAT(report.unchecked, IsEmpty());
    EXPECT_THAT(said_, IsEmpty());
    return report;
  }

  void ExpectTwoJobs(const Processes& one, const Processes& other) {
    EXPECT_EQ(AfterBothWork(one, other).ranks, 2U);
    const Finding finding = AfterAMismatchIn(other);
    EXPECT_THAT(finding.culprits, ElementsAre(1));
    EXPECT_THAT(engine_.ProcessesOf(finding.attempt_serial), SizeIs(2));
  }

  // The first rank waits for the second, which raises.
  static void Crash(const Processes& pair) {
    WaitIn(*pair[0], Gradients());
    pair[1]->Raise("ValueError", "bad batch", 7);
    pair[1]->Exit(1);
  }

  // It fails in rank 1's place, while rank 0, which is returned, waits to form the world.
  FakeProcess& FailProbe() {
    FakeProcess& waiting = StartRank({.rank = 0, .world_size = 2, .parent_pid = kLauncherPid});
    FakeProcess& probe = StartRank({.rank = 1, .world_size = 2, .parent_pid = kLauncherPid});
    waiting.Meet(2);
    waiting.Join(0, World(2));
    probe.Raise("ImportError", "no flash_attn", 3);
    probe.Exit(1);
    After(5 * kSecond);
    EXPECT_NE(worst_said_, Severity::kError);
    return waiting;
  }

  static void Close(FakeProcess& rank, uint32_t group, const std::string& operation) {
    rank.BeginClose({.line = 90, .group = group, .operation = operation}, 0, 0, false);
    rank.EndClose(group);
  }

  // The new default group is 1.
  static void RestartInProcess(const Processes& pair, const std::string& operation) {
    for (FakeProcess* rank : pair) {
      Close(*rank, 0, operation);
      rank->Meet(2, 1);
      rank->Announce(rank->DescribeAgain(1, World(2), 0, false), World(2));
      rank->BeginJoin({.line = 5, .group = 1});
      rank->EndJoin(1);
    }
  }

  bool HasBeenEnded() const { return std::ranges::any_of(said_, &Finding::ends_job); }

 private:
  uint32_t next_pid_ = 1000;
};

// ---- Which processes are one job ---------------------------------------------------------------

TEST_F(Jobs, NamelessOnesOnTwoHostsMayUseOneLoopbackPort) {
  const Processes one = StartPair({.host = "a", .job = "", .store_host = "localhost"});
  ExpectTwoJobs(one, StartPair({.host = "b", .job = "", .store_host = "localhost"}));
}

TEST_F(Jobs, NamelessOnesWithTwoMastersMayUseOnePort) {
  const Processes one = StartPair({.host = "a", .job = "", .store_host = "a"});
  ExpectTwoJobs(one, StartPair({.host = "b", .job = "", .store_host = "b"}));
}

TEST_F(Jobs, ANamelessOneMayCallItsMasterLocalhostOnThatHost) {
  const Processes pair{
      &StartRank({.rank = 0, .world_size = 2, .host = "a", .job = "", .store_host = "localhost"}),
      &StartRank({.rank = 1, .world_size = 2, .host = "b", .job = "", .store_host = "a"})};
  for (FakeProcess* rank : pair) JoinWorld(*rank, 2);
  EXPECT_THAT(AfterAMismatchIn(pair).hosts, ElementsAre("b"));
}

TEST_F(Jobs, TwoHostsThatClaimOneRankAtOneMasterAreAnError) {
  for (const char* host : {"a", "b"}) {
    FakeProcess& rank = StartRank({.world_size = 2, .host = host, .job = "", .store_host = "head"});
    rank.Meet(2);
    rank.Join(0, World(2));
  }
  const Report report = After(2 * kSecond);
  ASSERT_EQ(report.verdict, Verdict::kFault);
  EXPECT_THAT(report.findings[0].summary, HasSubstr("two processes claim rank 0"));
}

TEST_F(Jobs, TwoStepsOfOneAllocationAreTwo) {
  const auto start_step = [&](uint32_t step) {
    return StartPair({.parent_pid = 60 + step,
                      .job = "slurm-7",
                      .job_is_allocation = true,
                      .launch = "7." + std::to_string(step),
                      .store_port = kPort + step});
  };
  const Processes one = start_step(0);
  ExpectTwoJobs(one, start_step(1));
}

TEST_F(Jobs, OneStepMayFormAWorldOnEachNodesLoopbackPort) {
  const auto start_node = [&](Rank node) {
    return StartPair({.world_size = 4,
                      .host = "node" + std::to_string(node),
                      .job = "slurm-7",
                      .job_is_allocation = true,
                      .launch = "7.0",
                      .launcher_rank = 2 * node,
                      .store_host = "localhost"});
  };
  const Processes first = start_node(0);
  const Processes second = start_node(1);
  EXPECT_EQ(AfterBothWork(first, second).ranks, 4U);
  const Finding finding = AfterAMismatchIn(second);
  EXPECT_THAT(finding.culprits, ElementsAre(3));
  EXPECT_THAT(finding.hosts, ElementsAre("node1"));
}

TEST_F(Jobs, TheRanksOfTwoWorldsAreCountedAndNamedApart) {
  const Processes trainer = StartPair();
  const Processes samplers = StartPair({.store_port = kPort + 1});
  EXPECT_EQ(AfterBothWork(trainer, samplers).ranks, 4U);
  const Finding finding = AfterAMismatchIn(samplers);
  ASSERT_THAT(finding.culprits, SizeIs(1));
  EXPECT_EQ(LocalRank(finding.culprits[0]), 1U);
  EXPECT_NE(WorldOf(finding.culprits[0]), WorldOf(1));
  EXPECT_THAT(finding.summary, HasSubstr("rank 1 of world 2"));
  EXPECT_THAT(engine_.LiveCulprits(finding), SizeIs(1));
  EXPECT_THAT(engine_.ProcessesOf(finding.attempt_serial), SizeIs(4));
}

TEST_F(Jobs, TwoWorldsGoByTheLaunchersRanksWhereThoseAreDistinct) {
  const Processes trainer = StartPair({.world_size = 4, .launcher_rank = 0});
  const Processes samplers =
      StartPair({.world_size = 4, .launcher_rank = 2, .store_port = kPort + 1});
  EXPECT_EQ(AfterBothWork(trainer, samplers).ranks, 4U);
  const Finding finding = AfterAMismatchIn(samplers);
  EXPECT_THAT(finding.culprits, ElementsAre(3));
  EXPECT_THAT(finding.summary, Not(HasSubstr("of world")));
}

// ---- A process that never joins ----------------------------------------------------------------

TEST_F(Jobs, AFailedProbeThatIsReplacedIsNothing) {
  StartLauncher();
  FakeProcess& waiting = FailProbe();
  FakeProcess& own = StartRank({.rank = 1, .world_size = 2, .parent_pid = kLauncherPid});
  JoinWorld(own, 2);
  waiting.EndJoin(0);
  const Report report = After(20 * kSecond);
  EXPECT_EQ(report.ranks, 2U);
  EXPECT_THAT(report.findings, IsEmpty());
  EXPECT_EQ(worst_said_, Severity::kNote);
  EXPECT_THAT(AfterAMismatchIn({&waiting, &own}).culprits, ElementsAre(1));
}

TEST_F(Jobs, AFailedProbeThatIsNotReplacedIsAnErrorOnlyPastTheLimit) {
  StartLauncher();
  FailProbe();
  After(8 * kSecond);
  EXPECT_NE(worst_said_, Severity::kError);
  const Finding finding = Only(After(5 * kSecond));
  EXPECT_THAT(finding.summary, HasSubstr("rank 1 raised ImportError"));
  EXPECT_TRUE(finding.ends_job);
}

TEST_F(Jobs, AFailureBeforeJoiningIsAnErrorOnceTheLauncherEndsTheJob) {
  FakeProcess& launcher = StartLauncher();
  FakeProcess& waiting = FailProbe();
  launcher.Signal(waiting, SIGTERM);
  waiting.Die(SIGTERM);
  const Finding finding = Only(After(3 * kSecond));
  EXPECT_EQ(finding.severity, Severity::kError);
  EXPECT_THAT(finding.summary, HasSubstr("rank 1 raised ImportError"));
}

// ---- Restarts ----------------------------------------------------------------------------------

class JobsThatClose : public Jobs, public ::testing::WithParamInterface<const char*> {};
INSTANTIATE_TEST_SUITE_P(By, JobsThatClose, ::testing::Values("abort", "destroy"),
                         [](const auto& info) { return std::string(info.param); });

TEST_P(JobsThatClose, MayRestartInProcessWithACallUnmatched) {
  const Processes pair = StartPair();
  AllMake(pair, Gradients());
  pair[0]->Enter(Gradients());
  After(2 * kSecond);
  RestartInProcess(pair, GetParam());
  const Report report = After(30 * kSecond);
  EXPECT_THAT(report.findings, IsEmpty());
  EXPECT_EQ(report.ranks, 2U);
  EXPECT_EQ(worst_said_, Severity::kNote);
  EXPECT_THAT(AfterAMismatchIn(pair, 1).culprits, ElementsAre(1));
}

TEST_F(Jobs, ARankThatAloneDestroysItsGroupIsAnError) {
  const Processes pair = StartPair();
  WaitIn(*pair[0], Gradients());
  Close(*pair[1], 0, "destroy");
  const Finding finding = Only(After(20 * kSecond));
  EXPECT_THAT(finding.culprits, ElementsAre(1));
  EXPECT_TRUE(finding.ends_job);
}

TEST_F(Jobs, ACrashIsLeftToALauncherWithARestartToSpare) {
  FakeProcess& launcher = StartLauncher();
  const Processes pair = StartPair({.parent_pid = kLauncherPid, .max_restarts = 1});
  Crash(pair);
  After(2 * kSecond);
  launcher.Signal(*pair[0], SIGTERM);
  pair[0]->Die(SIGTERM);
  After(kSecond);
  AllMake(StartPair({.parent_pid = kLauncherPid, .restart_count = 1, .max_restarts = 1}),
          Gradients());
  const Finding finding = Only(After(70 * kSecond));
  EXPECT_EQ(finding.severity, Severity::kError);
  EXPECT_THAT(finding.culprits, ElementsAre(1));
  EXPECT_FALSE(HasBeenEnded());
}

TEST_F(Jobs, ACrashAfterTheLastRestartEndsTheJob) {
  Crash(StartPair({.restart_count = 3, .max_restarts = 3}));
  EXPECT_TRUE(Only(After(2 * kSecond)).ends_job);
}

TEST_F(Jobs, ACrashEndsTheJobOnceItsPeersHaveWaitedPastTheLimit) {
  Crash(StartPair({.max_restarts = 3}));
  After(13 * kSecond);
  EXPECT_FALSE(HasBeenEnded());
  EXPECT_TRUE(Only(After(5 * kSecond)).ends_job);
}

TEST_F(Jobs, WithoutALimitACrashEndsTheJobOnceItsPeersHaveWaitedAMinute) {
  engine_.Configure({});
  Crash(StartPair({.max_restarts = 3}));
  After(55 * kSecond);
  EXPECT_FALSE(HasBeenEnded());
  EXPECT_TRUE(Only(After(10 * kSecond)).ends_job);
}

TEST_F(Jobs, UnequalCallsEndAJobWithRestartsToSpare) {
  EXPECT_THAT(AfterAMismatchIn(StartPair({.max_restarts = 3})).culprits, ElementsAre(1));
}

TEST_F(Jobs, ADeadlockEndsAJobWithRestartsToSpare) {
  const Processes pair = StartPair({.max_restarts = 3});
  WaitIn(*pair[0], {.operation = "recv", .peer = 1});
  WaitIn(*pair[1], {.operation = "recv", .peer = 0});
  const Finding finding = Only(After(5 * kSecond));
  EXPECT_EQ(finding.kind, Kind::kDeadlock);
  EXPECT_TRUE(finding.ends_job);
}

// ---- Clocks ------------------------------------------------------------------------------------

class JobsAfterAClockStep : public Jobs, public ::testing::WithParamInterface<Micros> {
 protected:
  void SetUp() override {
    launcher_ = &StartLauncher();
    pair_ = StartPair({.parent_pid = kLauncherPid, .clock_step = GetParam()});
    WaitIn(*pair_[0], Gradients());
    After(kSecond);
  }

  FakeProcess* launcher_ = nullptr;
  Processes pair_;
};
INSTANTIATE_TEST_SUITE_P(Either, JobsAfterAClockStep,
                         ::testing::Values(-900 * kSecond, 900 * kSecond),
                         [](const auto& info) { return info.param < 0 ? "Back" : "Forward"; });

TEST_P(JobsAfterAClockStep, AreStillKnownToBeEndedByTheirLauncher) {
  for (FakeProcess* rank : pair_) launcher_->Signal(*rank, SIGTERM);
  pair_[1]->Die(SIGTERM);
  After(7 * kSecond);
  pair_[0]->Die(SIGTERM);
  EXPECT_EQ(Only(After(7 * kSecond)).kind, Kind::kInterrupted);
  EXPECT_EQ(worst_said_, Severity::kNote);
}

TEST_P(JobsAfterAClockStep, StillBlameARankThatSomethingElseKilled) {
  pair_[1]->Die(SIGTERM);
  const Finding finding = Only(After(7 * kSecond));
  EXPECT_EQ(finding.severity, Severity::kError);
  EXPECT_THAT(finding.culprits, ElementsAre(1));
}

TEST_F(Jobs, SuspendedTimeIsNoWaitAndCheckingGoesOn) {
  const Processes pair = StartPair({.timeout = 600 * kSecond});
  for (const Micros length : {kSecond, 3 * kSecond, 60 * kSecond, kWeek}) {
    const uint64_t call = WaitIn(*pair[0], Gradients());
    After(2 * kSecond);
    Suspend(length);
    After(3 * kSecond);
    AllMake({pair[1]}, Gradients());
    pair[0]->Finish(call);
    After(kSecond);
    EXPECT_EQ(worst_said_, Severity::kNote) << length;
  }
  WaitIn(*pair[0], {.count = 1});
  WaitIn(*pair[1], {.count = 2});
  const Report report = After(2 * kSecond);
  ASSERT_EQ(report.verdict, Verdict::kFault);
  EXPECT_EQ(report.findings[0].kind, Kind::kMismatch);
}

TEST_F(Jobs, AWaitThatGoesOnAfterASuspensionIsAStall) {
  WaitIn(*StartPair()[0], Gradients());
  After(2 * kSecond);
  Suspend(kWeek);
  After(10 * kSecond);
  EXPECT_EQ(worst_said_, Severity::kNote);
  const Report report = After(8 * kSecond);
  ASSERT_EQ(report.verdict, Verdict::kFault);
  EXPECT_EQ(report.findings[0].kind, Kind::kStalled);
  EXPECT_THAT(report.findings[0].culprits, ElementsAre(1));
}

// ---- Waits and calls that are legal ------------------------------------------------------------

TEST_F(Jobs, ATimeoutThatPassesWithNoFailureIsNoError) {
  const Processes pair = StartPair({.timeout = 3 * kSecond});
  const uint64_t call = WaitIn(*pair[0], Gradients());
  After(12 * kSecond);
  AllMake({pair[1]}, Gradients());
  pair[0]->Finish(call);
  EXPECT_NE(After(kSecond).verdict, Verdict::kFault);
  EXPECT_NE(worst_said_, Severity::kError);
}

TEST_F(Jobs, ATimeoutThatEndsTheWaiterBlamesTheRankThatItAwaited) {
  const Processes pair = StartPair({.nccl = true, .timeout = 3 * kSecond});
  pair[0]->Enter(Gradients());
  After(5 * kSecond);
  EXPECT_NE(worst_said_, Severity::kError);
  pair[0]->Die(SIGABRT);
  const Finding finding = Only(After(5 * kSecond));
  EXPECT_EQ(finding.severity, Severity::kError);
  EXPECT_THAT(finding.culprits, ElementsAre(1));
}

TEST_F(Jobs, GlooMayReceiveIntoALargerBufferOfAnotherDtypeButNotASmallerOne) {
  const Processes pair = StartPair();
  const Op send{.line = 21, .operation = "send", .count = 4, .peer = 1};
  AllMake({pair[0]}, send);
  AllMake({pair[1]}, {.line = 22, .operation = "recv", .count = 8, .dtype = "int64"});
  EXPECT_THAT(After(2 * kSecond).findings, IsEmpty());
  WaitIn(*pair[0], send);
  WaitIn(*pair[1], {.line = 22, .operation = "recv", .count = 1, .dtype = "int64"});
  EXPECT_EQ(After(2 * kSecond).verdict, Verdict::kFault);
}

TEST_F(Jobs, NcclMayNotReceiveIntoALargerBuffer) {
  const Processes pair = StartPair({.nccl = true});
  pair[0]->Enter({.line = 21, .operation = "send", .count = 4, .peer = 1});
  pair[1]->Enter({.line = 22, .operation = "recv", .count = 8, .dtype = "int64"});
  EXPECT_EQ(After(2 * kSecond).verdict, Verdict::kFault);
}

TEST_F(Jobs, AThreadMayListenWhileItsProcessWorks) {
  const Processes pair = StartPair();
  WaitIn(*pair[0], {.line = 30, .operation = "recv", .peer = 1, .thread = 1});
  for (int step = 0; step < 30; ++step) {
    AllMake(pair, Gradients());
    After(kSecond);
  }
  EXPECT_THAT(said_, IsEmpty());
  WaitIn(*pair[0], Gradients());
  const Finding finding = Only(After(18 * kSecond));
  EXPECT_TRUE(finding.ends_job);
  EXPECT_THAT(finding.summary, HasSubstr("train.py:12"));
}

TEST_F(Jobs, AReceiveThatIsAllItsProcessDoesIsAStall) {
  const Processes pair = StartPair();
  AllMake(pair, Gradients());
  WaitIn(*pair[0], {.line = 30, .operation = "recv", .peer = 1, .thread = 1});
  EXPECT_TRUE(Only(After(18 * kSecond)).ends_job);
}

TEST_F(Jobs, AnIdleSiteExemptsItsOwnWaitsOnly) {
  engine_.Configure({.stall_after = 15 * kSecond, .idle_sites = {"train.py:30"}});
  const Processes pair = StartPair();
  const uint64_t call = WaitIn(*pair[0], {.line = 30, .operation = "recv", .peer = 1});
  After(40 * kSecond);
  EXPECT_THAT(said_, IsEmpty());
  AllMake({pair[1]}, {.line = 21, .operation = "send"});
  pair[0]->Finish(call);
  WaitIn(*pair[0], {.line = 31, .operation = "recv", .peer = 1});
  const Finding finding = Only(After(18 * kSecond));
  EXPECT_TRUE(finding.ends_job);
  EXPECT_THAT(finding.summary, HasSubstr("train.py:31"));
}

TEST_F(Jobs, AFindingIsNotRevisedForEachSampleOfABusyRank) {
  const Processes pair = StartPair();
  WaitIn(*pair[0], Gradients());
  for (uint32_t sample = 0; sample < 80; ++sample) {
    pair[1]->SampleStack(70 + sample % 3);
    After(500 * kMillisecond);
  }
  std::vector<Severity> severities;
  for (const Finding& change : said_) severities.push_back(change.severity);
  EXPECT_THAT(severities, ElementsAre(Severity::kNote, Severity::kError));
  EXPECT_THAT(Only(After(kSecond)).summary, HasSubstr("rank 1 is stuck at train.py:7"));
}

// ---- Memory ------------------------------------------------------------------------------------

TEST_F(Jobs, DestroyedGroupsAreLetGo) {
  const Processes pair = StartPair();
  uint32_t group = 1;
  const auto held_after = [&](uint32_t groups) {
    for (; group <= groups; ++group) {
      for (FakeProcess* rank : pair) {
        rank->Join(group, World(2));
        rank->EndJoin(group);
      }
      AllMake(pair, {.group = group});
      AllMake({pair[0]}, {.group = group, .operation = "send", .peer = 1});
      AllMake({pair[1]}, {.group = group, .operation = "recv"});
      for (FakeProcess* rank : pair) Close(*rank, group, "destroy");
      if (group % 10 == 0) After(50 * kMillisecond);
    }
    EXPECT_THAT(After(10 * kSecond).findings, IsEmpty());
    return std::pair(engine_.model().budget_used, engine_.model().attempts.back().groups.size());
  };
  const auto [early_budget, early_groups] = held_after(300);
  const auto [budget, groups] = held_after(3000);
  EXPECT_LE(budget, 2 * early_budget);
  EXPECT_LE(groups, 2 * early_groups);
  EXPECT_THAT(AfterAMismatchIn(pair).culprits, ElementsAre(1));
}

TEST_F(Jobs, FinishedOnesAreLetGo) {
  uint32_t job = 1;
  const auto held_after = [&](uint32_t jobs) {
    for (; job <= jobs; ++job) {
      const Processes pair = StartPair(
          {.parent_pid = 100'000 + job, .job = std::to_string(job), .store_port = kPort + job});
      AllMake(pair, Gradients());
      for (FakeProcess* rank : pair) rank->Exit(0);
      if (job % 5 == 0) After(50 * kMillisecond);
    }
    const Report report = After(10 * kSecond);
    EXPECT_THAT(report.findings, IsEmpty());
    EXPECT_EQ(report.collectives, 2 * jobs);
    return std::pair(engine_.model().budget_used, engine_.model().processes.size());
  };
  const auto [early_budget, early_processes] = held_after(200);
  const auto [budget, processes] = held_after(2000);
  EXPECT_LE(budget, 2 * early_budget);
  EXPECT_LE(processes, 2 * early_processes);
  EXPECT_THAT(AfterAMismatchIn(StartPair()).culprits, ElementsAre(1));
}

}  // namespace
}  // namespace lockstep::testing
