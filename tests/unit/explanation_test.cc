#include "collector/wording/advice.h"
#include "proto/lockstep.pb.h"
#include "tests/unit/scenario.h"
#include "tests/unit/scripted_job.h"

namespace lockstep::testing {
namespace {

using Explanation = OnBothBackends;
INSTANTIATE_TEST_SUITE_P(On, Explanation, ::testing::Bool(), NameBackend);

using Outlined = pb::Outline::Branch;

struct BranchOnLine {
  Outlined::Type type;
  uint32_t line;
  std::string name;
  std::optional<Rank> only_rank;
};

// Within the loop over steps.
Op Under(Op op, const std::vector<BranchOnLine>& branches) {
  pb::Outline outline;
  const auto add = [&](const BranchOnLine& from) {
    Outlined& branch = *outline.add_branches();
    branch.set_type(from.type);
    branch.set_line(from.line);
    branch.set_clause(from.line);
    branch.set_source("test of " + from.name);
    branch.add_names(from.name);
    if (from.only_rank) branch.set_only_rank(*from.only_rank);
  };
  add({Outlined::LOOP, 10, "step"});
  std::ranges::for_each(branches, add);
  op.outline = outline.SerializeAsString();
  return op;
}

// Rank 1 alone makes a barrier in step 4, under these branches.
JobPlan BarrierUnder(const std::vector<BranchOnLine>& branches) {
  return Loop(3, 7, [&](Rank rank, int64_t step) {
    Program program{Under(Gradients(), {})};
    if (rank == 1 && step == 4)
      program.push_back(Under({.line = 24, .operation = "barrier"}, branches));
    return program;
  });
}

TEST_P(Explanation, NamesTheOneConditionThatIsLeft) {
  const Finding finding = Only(
      Diagnose(BarrierUnder({{Outlined::CONDITION, 22, "step"}, {Outlined::CONDITION, 23, "x"}})));
  EXPECT_EQ(finding.step, 4);
  EXPECT_EQ(finding.decision, (CodeLine{"/job/train.py", 23, "train", "test of x"}));
  EXPECT_THAT(Body(finding),
              ::testing::StartsWith("\n  The ranks diverge at train.py:23  test of x\n"));
}

TEST_P(Explanation, NamesNoConditionWhereTwoMayDecide) {
  for (const Outlined::Type other : {Outlined::CONDITION, Outlined::HANDLER, Outlined::UNCLEAR}) {
    EXPECT_FALSE(
        Only(Diagnose(BarrierUnder({{other, 22, "y"}, {Outlined::CONDITION, 23, "x"}}))).decision);
  }
  EXPECT_FALSE(Only(Diagnose(BarrierUnder({{Outlined::UNCLEAR, 24, "x"}}))).decision);
}

TEST_P(Explanation, ATestOfTheRankDecidesIfItPicksTheCulprit) {
  for (const Rank tested : {0, 1}) {
    const Finding finding = Only(Diagnose(
        BarrierUnder({{Outlined::CONDITION, 22, "rank", tested}, {Outlined::CONDITION, 23, "x"}})));
    EXPECT_EQ(finding.decision.value_or(CodeLine{}).line, tested == 1 ? 22U : 0U);
  }
}

TEST_P(Explanation, AMissingKeyIsDecidedWhereItIsAddedAndNeverByItsLoop) {
  for (const std::string added : {"box", "other"}) {
    const Finding finding = Only(Diagnose(Loop(3, 6, [&](Rank rank, int64_t step) {
      Program program = rank == 1 && step == 3 ? Logging({"cls"}) : Logging({"cls", "box"});
      for (Op& op : program) {
        op = op.key.empty() ? Under(op, {})
                            : Under(op, {{Outlined::LOOP, 20, "name"}, {Outlined::KEY, 15, added}});
      }
      return program;
    })));
    EXPECT_EQ(finding.decision.value_or(CodeLine{}).line, added == "box" ? 15U : 0U);
  }
}

TEST_P(Explanation, ACounterOfARanksOwnDataIsNoStep) {
  JobPlan plan = BarrierUnder({});
  for (Op& op : plan.programs[1]) *op.step += 100;
  const Finding finding = Only(Diagnose(plan));
  EXPECT_EQ(finding.summary, "rank 1 made an extra barrier at train.py:24");
  EXPECT_FALSE(finding.step);
}

TEST_P(Explanation, OneSkipInTwoReplicasIsOneFinding) {
  for (const int64_t later_step : {3, 4}) {
    JobPlan plan = Loop(4, 7, [&](Rank rank, int64_t step) {
      const bool skips = (rank == 2 && step == 3) || (rank == 3 && step == later_step);
      Program program = skips ? Logging({"cls"}) : Logging({"cls", "box"});
      for (Op& op : program) op.group = 1 + rank % 2;
      return program;
    });
    plan.AddGroup({0, 2});
    plan.AddGroup({1, 3});
    const Report report = Diagnose(plan);
    ASSERT_THAT(report.findings, SizeIs(later_step == 3 ? 1 : 2));
    if (later_step != 3) continue;
    EXPECT_EQ(report.findings[0].summary,
              "ranks 2,3 skipped the all_reduce of 'box' at train.py:22 (step=3)");
    EXPECT_THAT(report.findings[0].culprits, ElementsAre(2, 3));
  }
}

TEST_P(Explanation, AnExchangeThatBackwardLacksIsTracedToItsForwardCall) {
  const Finding finding = Only(Diagnose(Loop(3, 6, [](Rank rank, int64_t step) {
    Program program{{.line = 12, .operation = "all_to_all", .count = 3},
                    {.line = 13, .operation = "all_to_all", .count = 5},
                    {.line = 14, .operation = "all_to_all", .count = 5, .in_backward = true},
                    {.line = 15, .operation = "all_to_all", .count = 3, .in_backward = true},
                    {.line = 16}};
    if (rank == 1 && step == 4) program.erase(program.begin() + 3);
    return program;
  })));
  EXPECT_THAT(finding.details, Contains(HasSubstr("the forward all_to_all at train.py:12")));
  EXPECT_EQ(finding.advice, advice::kCutGraph);
}

TEST_P(Explanation, AShorterBufferOfGradientsGetsAdviceOnlyWhereFsdpMadeIt) {
  for (const std::string function : {"foreach_reduce", "other"}) {
    const Finding finding = Only(Diagnose(Loop(3, 6, [&](Rank rank, int64_t step) {
      return Program{
          {.operation = "reduce_scatter",
           .count = rank == 2 && step == 4 ? 5U : 9U,
           .in_backward = true,
           .callees = {{"/env/site-packages/torch/fsdp/_fsdp_collectives.py", function}}}};
    })));
    EXPECT_EQ(finding.advice, function == "other" ? "" : advice::kMissingGradient);
  }
}

TEST_P(Explanation, WarnsOfARankThatHasRunAStepAhead) {
  JobPlan plan = Loop(3, 20, [](Rank, int64_t) { return Program{Gradients()}; });
  for (Op& op : plan.programs[1]) *op.step += op.step >= 9 ? 1 : 0;
  const Finding finding = Only(Diagnose(plan));
  EXPECT_EQ(finding.severity, Severity::kWarning);
  EXPECT_EQ(finding.summary,
            "rank 1 skipped the all_reduce in backward() at train.py:12 for step=9, so step=10 was "
            "paired with step=9 on ranks 0,2");
  EXPECT_EQ(finding.step, 9);
}

TEST_P(Explanation, IsSilentOnCountersThatNeverAgreedOrThatLeapTogether) {
  JobPlan own = Loop(3, 20, [](Rank, int64_t) { return Program{Gradients()}; });
  JobPlan together = own;
  for (Op& op : own.programs[1]) *op.step += op.step >= 9 ? 101 : 100;
  for (Program& program : together.programs) program.erase(program.begin() + 9);
  EXPECT_THAT(Diagnose(own).findings, IsEmpty());
  EXPECT_THAT(Diagnose(together).findings, IsEmpty());
}

TEST_P(Explanation, WarnsOfEqualCallsInAnotherOrder) {
  for (const Rank odd : {0, 1}) {
    const Finding finding = Only(Diagnose(Loop(2, 9, [&](Rank rank, int64_t step) {
      return rank == odd && step == 6 ? Program{{.line = 14}, {.line = 12}}
                                      : Program{{.line = 12}, {.line = 14}};
    })));
    EXPECT_EQ(finding.severity, Severity::kWarning);
    EXPECT_THAT(finding.culprits, ElementsAre(odd));
    EXPECT_THAT(
        finding.summary,
        HasSubstr("made the all_reduce at train.py:14 before the all_reduce at train.py:12"));
    EXPECT_EQ(finding.step, 6);
  }
}

TEST_P(Explanation, IsSilentOnRanksThatTakeTurnsInTwoBranches) {
  const JobPlan plan = Loop(2, 40, [](Rank rank, int64_t step) {
    return Program{{.line = step % 2 == rank ? 12U : 14U}};
  });
  EXPECT_THAT(Diagnose(plan).findings, IsEmpty());
}

using ScriptedExplanation = ScriptedJob;

TEST_F(ScriptedExplanation, NamesTwoThreadsThatRaceOnAGroup) {
  const Op saving{.line = 40, .operation = "all_gather", .thread_entry = "save", .thread = 1};
  const Op barrier{.line = 20, .operation = "barrier"};
  const std::vector<FakeProcess*> ranks = StartWorld(3);
  for (FakeProcess* rank : ranks) {
    rank->Finish(rank->Enter(barrier));
    rank->Finish(rank->Enter(saving));
    rank->Enter(rank == ranks[0] ? saving : barrier);
  }
  const Finding finding = Only(After(kSecond));
  EXPECT_EQ(
      finding.summary,
      "two threads race on one group: rank 0 made the all_gather at train.py:40 from the "
      "thread of save(), where ranks 1,2 made the barrier at train.py:20 from the main thread");
  EXPECT_EQ(finding.advice, advice::kSharedGroup);
}

}  // namespace
}  // namespace lockstep::testing
