// Checking never stops in silence.
#include "collector/model/model.h"
#include "tests/unit/scripted_job.h"

namespace lockstep::testing {
namespace {

class UncheckedJob : public ScriptedJob {
 protected:
  static void Make(FakeProcess& rank, const Op& op, int times = 1) {
    for (int i = 0; i < times; ++i) rank.Finish(rank.Enter(op));
  }

  static void ExpectUnchecked(const Report& report, const std::string& reason, uint64_t calls) {
    EXPECT_NE(report.verdict, Verdict::kFault);
    ASSERT_THAT(report.unchecked, SizeIs(1));
    EXPECT_EQ(report.unchecked[0].reason, reason);
    EXPECT_EQ(report.unchecked[0].calls, calls);
    const std::string text = TextReport(report);
    const std::string closing_line = text.substr(text.rfind("lockstep: "));
    const std::string counted = std::to_string(calls) + (calls == 1 ? " call" : " calls");
    EXPECT_THAT(closing_line, HasSubstr(counted + " went unchecked"));
    EXPECT_THAT(closing_line, HasSubstr(report.unchecked[0].because));
  }

  // As a newer sender would announce it.
  std::vector<FakeProcess*> StartOnUnknownBackend() {
    std::vector<FakeProcess*> ranks;
    for (Rank rank = 0; rank < 2; ++rank) {
      ranks.push_back(&Start({.rank = rank, .world_size = 2}));
      pb::Group group = ranks.back()->Describe(0, World(2));
      group.set_backend(static_cast<pb::Group::Backend>(99));
      ranks.back()->Announce(group, World(2));
    }
    return ranks;
  }

  // For each member of the world.
  std::vector<size_t> OwnCalls() const {
    std::vector<size_t> counts;
    const Group& world = engine_.model().attempts.front().groups.front();
    for (const Sequence& sequence : world.channels.begin()->second.sequences)
      counts.push_back(sequence.own.size());
    return counts;
  }
};

TEST_F(UncheckedJob, AMismatchAfterACallThatWasRejectedLateIsFound) {
  const std::vector<FakeProcess*> ranks = StartWorld(3);
  const Op refused{.line = 11, .count = 5};
  const uint64_t call = ranks[0]->Enter(refused);
  After(kSecond);
  ranks[0]->Reject(call, refused);
  for (FakeProcess* rank : ranks) Make(*rank, Gradients(), 3);
  const Report healthy = After(kSecond);
  EXPECT_THAT(healthy.findings, IsEmpty());
  EXPECT_THAT(healthy.unchecked, IsEmpty());
  EXPECT_THAT(TextReport(healthy), ::testing::Not(HasSubstr("unchecked")));

  for (FakeProcess* rank : ranks) rank->Enter({.line = 22, .count = rank == ranks[1] ? 2U : 1U});
  const Finding finding = Only(After(kSecond));
  EXPECT_EQ(finding.kind, Kind::kMismatch);
  EXPECT_THAT(finding.culprits, ElementsAre(1));
}

TEST_F(UncheckedJob, CallsPastARejectionThatShiftsOthersAreCounted) {
  const std::vector<FakeProcess*> ranks = StartWorld(2);
  const uint64_t call = ranks[0]->Enter(Gradients());
  Make(*ranks[0], Gradients());
  After(kSecond);
  ranks[0]->Reject(call, Gradients());
  Make(*ranks[0], Gradients(), 2);
  Make(*ranks[1], Gradients(), 3);
  ExpectUnchecked(After(kSecond), "renumbered", 6);
}

TEST_F(UncheckedJob, LostCallsAreCounted) {
  const std::vector<FakeProcess*> ranks = StartWorld(2);
  ranks[1]->BeginGap();
  for (FakeProcess* rank : ranks) Make(*rank, Gradients(), 5);
  ranks[1]->EndGap();
  for (FakeProcess* rank : ranks) Make(*rank, Gradients());
  ExpectUnchecked(After(kSecond), "lost", 5);
}

TEST_F(UncheckedJob, CallsAreCountedWhileAMemberIsUnheard) {
  const std::vector<FakeProcess*> ranks = StartWorld(3);
  After(kSecond);
  for (FakeProcess* rank : ranks) Make(*rank, Gradients(), 4);
  ExpectUnchecked(After(6 * kSecond, ranks[2]), "member_unheard", 8);
  EXPECT_THAT(After(kSecond).unchecked, IsEmpty());
}

TEST_F(UncheckedJob, ReceivesFromAnyoneAreCountedAndHideNoCollective) {
  const std::vector<FakeProcess*> ranks = StartWorld(2);
  Make(*ranks[0], {.operation = "recv", .from_anyone = true}, 3);
  Make(*ranks[1], {.operation = "send"}, 3);
  ExpectUnchecked(After(kSecond), "any_source", 6);
  ranks[0]->Enter({.count = 1});
  ranks[1]->Enter({.count = 2});
  EXPECT_EQ(After(kSecond).verdict, Verdict::kFault);
}

TEST_F(UncheckedJob, AnUnknownOperationIsCountedAndIsNoMismatch) {
  const std::vector<FakeProcess*> ranks = StartWorld(2);
  Make(*ranks[0], {.operation = ""});
  Make(*ranks[1], {.operation = "all_gather"});
  ExpectUnchecked(After(kSecond), "unknown_operation", 1);
}

TEST_F(UncheckedJob, AnUnknownBackendIsNotHeldToNcclsRulesForMessages) {
  const std::vector<FakeProcess*> ranks = StartOnUnknownBackend();
  Make(*ranks[0], {.operation = "send", .count = 4, .peer = 1});
  Make(*ranks[1], {.operation = "recv", .count = 8});
  ExpectUnchecked(After(kSecond), "unknown_backend", 2);
  ranks[0]->Enter({.count = 1});
  ranks[1]->Enter({.count = 2});
  const Finding finding = Only(After(kSecond));
  EXPECT_EQ(finding.kind, Kind::kMismatch);
  EXPECT_THAT(Body(finding), ::testing::Not(HasSubstr("nccl")));
}

TEST_F(UncheckedJob, RanksThatAgreeKeepNoCallsOfTheirOwn) {
  const std::vector<FakeProcess*> ranks = StartWorld(4);
  for (FakeProcess* rank : ranks) Make(*rank, Gradients(), 100);
  After(kSecond);
  EXPECT_THAT(OwnCalls(), ElementsAre(0, 0, 0, 0));
  for (FakeProcess* rank : ranks) Make(*rank, {.line = rank == ranks[2] ? 14U : 13U});
  After(kSecond);
  EXPECT_THAT(OwnCalls(), ElementsAre(0, 0, 1, 0));
}

TEST_F(UncheckedJob, OneSilentRankNeitherMultipliesMemoryNorHidesAMismatch) {
  const std::vector<FakeProcess*> ranks = StartWorld(4);
  After(kSecond);
  // More calls than are kept behind the slowest member.
  for (int round = 0; round < 12; ++round) {
    for (Rank rank = 0; rank < 3; ++rank) Make(*ranks[rank], Gradients(), 500);
    After(kSecond, ranks[3]);
  }
  EXPECT_THAT(OwnCalls(), ElementsAre(0, 0, 0, 0));
  for (Rank rank = 0; rank < 3; ++rank) ranks[rank]->Enter({.count = rank == 1 ? 2U : 1U});
  const Report report = After(2 * kSecond, ranks[3]);
  ASSERT_EQ(report.verdict, Verdict::kFault);
  EXPECT_THAT(report.findings[0].culprits, ElementsAre(1));
}

TEST(UncheckedKeys, AHarmlessDifferenceInTheFirstStepHidesNoLaterSwap) {
  const auto warnings_with = [](bool swaps) {
    const JobPlan plan = Loop(3, 45, [&](Rank rank, int64_t step) {
      if (rank == 2 && step == 0) return Logging({"warm_up", "mask", "box"});
      if (rank == 1 && step == 40 && swaps) return Logging({"cls", "box", "mask"});
      return Logging({"cls", "mask", "box"});
    });
    std::vector<Finding> findings = Simulate(plan, {.duration = 60 * kSecond}).report.findings;
    std::erase_if(findings, [](const Finding& each) { return each.severity == Severity::kNote; });
    return findings;
  };
  EXPECT_THAT(warnings_with(false), IsEmpty());
  const std::vector<Finding> warnings = warnings_with(true);
  ASSERT_THAT(warnings, SizeIs(1));
  EXPECT_EQ(warnings[0].kind, Kind::kReordered);
  EXPECT_THAT(warnings[0].culprits, ElementsAre(1));
}

TEST(UncheckedArguments, WhatIsUnknownNeverDiffers) {
  const Signature known{.operation = "reduce",
                        .count = 4,
                        .dtype = "float32",
                        .element_bytes = 4,
                        .reduction = "sum",
                        .root = 0};
  const auto expect = [&](auto Signature::*field, auto other, Difference difference) {
    Signature changed = known;
    changed.*field = other;
    EXPECT_EQ(Compare(known, changed), difference);
    changed.*field = {};
    EXPECT_EQ(Compare(known, changed), Difference::kNone);
    EXPECT_EQ(Compare(changed, known), Difference::kNone);
  };
  expect(&Signature::operation, "all_gather", Difference::kOperation);
  expect(&Signature::dtype, "int32", Difference::kDtype);
  expect(&Signature::count, 5U, Difference::kCount);
  expect(&Signature::reduction, "max", Difference::kReduction);
  expect(&Signature::root, 1U, Difference::kRoot);
  EXPECT_EQ(Compare(known, {}), Difference::kNone);
}

TEST(UncheckedBackends, OnlyNcclAndItsForksHaveItsRules) {
  for (const char* name : {"nccl", "rccl"}) EXPECT_EQ(&backends::Named(name), &backends::kNccl);
  for (const char* name : {"xccl", "mpi", ""})
    EXPECT_EQ(&backends::Named(name), &backends::kUnknown);
}

}  // namespace
}  // namespace lockstep::testing
