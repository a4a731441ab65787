#include <csignal>

#include "tests/unit/scenario.h"

namespace lockstep::testing {
namespace {

using Waits = OnBothBackends;
INSTANTIATE_TEST_SUITE_P(On, Waits, ::testing::Bool(), NameBackend);

// Rank 1 does `op` before its fourth step.
JobPlan JobWith(const Op& op) {
  return Loop(3, 6, [&](Rank rank, int64_t step) {
    return rank == 1 && step == 3 ? Program{op, Gradients()} : Program{Gradients()};
  });
}

Op Sleep(Micros duration) { return {.type = Op::Type::kSleep, .line = 80, .duration = duration}; }

TEST_P(Waits, AShortWaitIsNothing) {
  EXPECT_THAT(Diagnose(JobWith(Sleep(9 * kSecond)), {.duration = 60 * kSecond}).findings,
              IsEmpty());
}

TEST_P(Waits, ASlowRankGetsANoteThatCloses) {
  const SimulationResult result =
      Simulate(JobWith(Sleep(40 * kSecond)), {.nccl = GetParam(), .duration = 60 * kSecond});
  EXPECT_EQ(result.changes.at(0).summary,
            "rank 1 is at train.py:80, and ranks 0,2 have waited 10 s for it in the all_reduce in "
            "backward() at train.py:12 (step=3)");
  const Finding finding = Only(result.report);
  EXPECT_EQ(finding.kind, Kind::kStraggler);
  EXPECT_EQ(finding.summary,
            "ranks 0,2 waited 40 s at train.py:12 for rank 1, then went on (step=3)");
  EXPECT_EQ(result.report.verdict, Verdict::kOk);
}

TEST_P(Waits, FiveMinutesAreAWarningAndATimeoutThatFailsTheCallAnError) {
  const JobPlan plan = JobWith(Sleep(3600 * kSecond));
  const SimulationResult result = Simulate(plan, {.nccl = GetParam(), .duration = 610 * kSecond});
  std::vector<std::pair<Severity, Micros>> said;
  for (const Finding& change : result.changes) {
    said.emplace_back(change.severity,
                      (change.detected_at - change.began_at + kSecond / 2) / kSecond);
  }
  said.erase(std::unique(said.begin(), said.end()), said.end());
  std::vector<std::pair<Severity, Micros>> expected{{Severity::kNote, 10},
                                                    {Severity::kWarning, 300}};
  // The simulated NCCL has no watchdog, so its call goes on waiting as under a raised timeout.
  if (!GetParam()) expected.emplace_back(Severity::kError, 600);
  EXPECT_EQ(said, expected);
  EXPECT_THAT(Only(result.report).culprits, ElementsAre(1));
}

TEST_P(Waits, AStoppedRankShowsItsLastCalls) {
  const Finding finding = Only(
      Diagnose(JobWith({.type = Op::Type::kStop}), {.settings = {.stall_after = 3 * kSecond}}));
  EXPECT_THAT(finding.summary, HasSubstr("rank 1 is stopped"));
  EXPECT_THAT(finding.whereabouts.at(0).last_calls, SizeIs(3));
}

TEST_P(Waits, AChainLeadsToTheRankThatWaitsForNobody) {
  JobPlan plan(4);
  for (Rank rank = 0; rank < 3; ++rank)
    plan.programs[rank] = {{.operation = "recv", .peer = rank + 1}};
  plan.programs[3] = {Sleep(3600 * kSecond)};
  const Finding finding = Only(Diagnose(plan, {.settings = {.stall_after = 3 * kSecond}}));
  EXPECT_THAT(finding.culprits, ElementsAre(3));
  EXPECT_THAT(finding.waiting, ElementsAre(0, 1, 2));
}

JobPlan OppositeOrder() {
  JobPlan plan = Loop(2, 6, [](Rank rank, int64_t step) {
    const Op first{.line = 11, .group = 1};
    const Op second{.line = 12, .group = 2};
    return rank == 0 && step == 4 ? Program{second, first} : Program{first, second};
  });
  plan.AddGroup({0, 1});
  plan.AddGroup({0, 1});
  return plan;
}

TEST_P(Waits, ACycleIsAnErrorWithoutAnyThreshold) {
  const Finding finding = Only(Diagnose(OppositeOrder()));
  EXPECT_EQ(finding.kind, Kind::kDeadlock);
  EXPECT_EQ(finding.severity, Severity::kError);
  EXPECT_THAT(finding.culprits, ElementsAre(0));
  ASSERT_THAT(finding.waits, SizeIs(2));
  EXPECT_EQ(finding.waits[0].waits_for, finding.waits[1].ranks);
  EXPECT_EQ(finding.waits[1].waits_for, finding.waits[0].ranks);
}

// Every third rank begins a group. One rank leaves its group's call until after the world's.
JobPlan OneRankSwapsItsLastCalls(Rank ranks, Rank culprit, int64_t faulty_step) {
  JobPlan plan = Loop(ranks, faulty_step + 1, [&](Rank rank, int64_t step) {
    const Op in_group{.line = 13, .group = 1 + rank / 3};
    const Op in_world{.line = 14};
    return rank == culprit && step == faulty_step ? Program{Gradients(), in_world, in_group}
                                                  : Program{Gradients(), in_group, in_world};
  });
  for (Rank first = 0; first < ranks; first += 3) plan.AddGroup({first, first + 1, first + 2});
  return plan;
}

TEST_P(Waits, WithoutHistoryTheRanksThatGotThroughShowWhoClosedACycle) {
  const Finding finding = Only(Diagnose(OneRankSwapsItsLastCalls(6, 4, 0)));
  EXPECT_EQ(finding.kind, Kind::kDeadlock);
  EXPECT_THAT(finding.culprits, ElementsAre(4));
}

TEST(NcclWaits, TheHistoryOfWhoClosedACycleIsReadHoweverManyRanksWait) {
  const Finding finding = Only(
      Simulate(OneRankSwapsItsLastCalls(1050, 1048, 3), {.nccl = true, .settle_after_error = 0})
          .report);
  EXPECT_THAT(finding.culprits, ElementsAre(1048));
  EXPECT_THAT(finding.summary, HasSubstr("where it usually makes the all_reduce at train.py:13"));
}

TEST(NcclWaits, WithoutCompletionDataACycleIsOnlyAWarning) {
  const Finding finding = Only(
      Simulate(OppositeOrder(), {.nccl = true, .observes_completion = false, .max_lookahead = 1})
          .report);
  EXPECT_EQ(finding.kind, Kind::kDeadlock);
  EXPECT_EQ(finding.severity, Severity::kWarning);
}

TEST_P(Waits, ACallThatAllEnteredAndNoneFinishesIsTheTransports) {
  const Finding finding = Only(
      Diagnose(JobWith(Sleep(0)), {.settings = {.stall_after = 3 * kSecond}, .stuck_line = 12}));
  EXPECT_EQ(finding.kind, Kind::kTransport);
  EXPECT_THAT(finding.culprits, IsEmpty());
}

TEST_P(Waits, ARankThatAloneDoesNotFinishIsBlamed) {
  const Finding finding =
      Only(Diagnose(JobWith(Sleep(0)),
                    {.settings = {.stall_after = 3 * kSecond}, .stuck_line = 12, .stuck_rank = 2}));
  EXPECT_EQ(finding.kind, Kind::kTransport);
  EXPECT_THAT(finding.culprits, ElementsAre(2));
}

TEST_P(Waits, PreEmptionIsANoteAndAWarningIfARankWasLongAwaited) {
  const JobPlan plan = JobWith(Sleep(3600 * kSecond));
  EXPECT_EQ(Only(Diagnose(plan, {.interrupt_at = 2 * kSecond})).kind, Kind::kInterrupted);
  const Report report = Diagnose(plan, {.duration = 60 * kSecond, .interrupt_at = 20 * kSecond});
  EXPECT_EQ(report.verdict, Verdict::kSuspect);
  EXPECT_THAT(report.findings.at(0).culprits, ElementsAre(1));
}

TEST_P(Waits, EachWayOfEndingFirstIsToldAndThePeersAreVictims) {
  const std::vector<std::pair<Op, std::string>> cases{
      {{.type = Op::Type::kRaise, .line = 7, .exception = "IndexError", .message = "empty\nmore"},
       "rank 1 raised IndexError at train.py:7: empty"},
      {{.type = Op::Type::kExit}, "rank 1 exited with code 0 while ranks 0,2 wait"},
      {{.type = Op::Type::kExit, .number = 3}, "rank 1 exited with code 3"},
      {{.type = Op::Type::kDie, .number = SIGSEGV}, "rank 1 crashed with SIGSEGV"},
      {{.type = Op::Type::kDie, .number = SIGKILL}, "rank 1 was killed by SIGKILL"}};
  for (const auto& [op, summary] : cases) {
    const Finding finding = Only(Diagnose(JobWith(op)));
    EXPECT_EQ(finding.kind, Kind::kExited);
    EXPECT_THAT(finding.summary, ::testing::StartsWith(summary));
  }
}

}  // namespace
}  // namespace lockstep::testing
