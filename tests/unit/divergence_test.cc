#include "tests/unit/scenario.h"

namespace lockstep::testing {
namespace {

using Divergence = OnBothBackends;
INSTANTIATE_TEST_SUITE_P(On, Divergence, ::testing::Bool(), NameBackend);

JobPlan KeysJob(Rank ranks, int64_t odd_step,
                const std::map<Rank, std::vector<std::string>>& odd_keys) {
  return Loop(ranks, 6, [&](Rank rank, int64_t step) {
    return Logging(step == odd_step && odd_keys.contains(rank)
                       ? odd_keys.at(rank)
                       : std::vector<std::string>{"cls", "mask", "box"});
  });
}

TEST_P(Divergence, NamesTheRankLineAndKeyOfAMissingLastKey) {
  const Finding finding = Only(Diagnose(KeysJob(3, 3, {{1, {"cls", "mask"}}})));
  EXPECT_EQ(finding.summary, "rank 1 skipped the all_reduce of 'box' at train.py:22 (step=3)");
  EXPECT_EQ(finding.kind, Kind::kSkipped);
  EXPECT_THAT(finding.culprits, ElementsAre(1));
  EXPECT_THAT(finding.waiting, ElementsAre(0, 2));
}

TEST_P(Divergence, FindsAMissingMiddleKeyBeforeTheFirstUnequalCall) {
  const Finding finding = Only(Diagnose(KeysJob(3, 3, {{2, {"cls", "box"}}})));
  EXPECT_EQ(finding.summary, "rank 2 skipped the all_reduce of 'mask' at train.py:22 (step=3)");
  EXPECT_THAT(finding.details, Contains(HasSubstr("The ranks first diverged at call 15")));
}

TEST_P(Divergence, NeedsNoHistoryWhereThereIsAMajority) {
  EXPECT_EQ(Only(Diagnose(KeysJob(3, 0, {{0, {"cls", "box"}}}))).summary,
            "rank 0 skipped the all_reduce of 'mask' at train.py:22 (step=0)");
}

TEST_P(Divergence, FindsAKeyMissingInTheVeryLastStep) {
  EXPECT_EQ(Only(Diagnose(KeysJob(3, 5, {{0, {"cls", "mask"}}}))).summary,
            "rank 0 skipped the all_reduce of 'box' at train.py:22 (step=5)");
}

TEST_P(Divergence, TakesARootsOwnBranchForTheSameCall) {
  const Finding finding = Only(Diagnose(Loop(2, 6, [](Rank rank, int64_t step) {
    Op broadcast{.line = rank == 0 ? 15U : 17U, .operation = "broadcast", .count = 3, .root = 0};
    if (rank == 1 && step == 4) broadcast.count = 5;
    return Program{Gradients(), broadcast};
  })));
  EXPECT_EQ(finding.kind, Kind::kMismatch);
  EXPECT_THAT(finding.culprits, ElementsAre(1));
}

TEST_P(Divergence, NamesAKeyThatIsMissingJustAfterARootsOwnBranch) {
  const Finding finding = Only(Diagnose(Loop(2, 6, [](Rank rank, int64_t step) {
    Program program = Logging({"cls", "mask", "box"});
    program.front() = {.line = rank == 0 ? 15U : 17U, .operation = "broadcast", .root = 0};
    if (rank == 1 && step == 4) program.erase(program.begin() + 1);
    return program;
  })));
  EXPECT_EQ(finding.summary, "rank 1 skipped the all_reduce of 'cls' at train.py:22 (step=4)");
}

TEST_P(Divergence, NamesSeveralMissingKeys) {
  EXPECT_EQ(Only(Diagnose(KeysJob(3, 3, {{1, {"cls"}}}))).summary,
            "rank 1 skipped the all_reduce of 'mask' and 'box' at train.py:22 (step=3)");
}

TEST_P(Divergence, TellsEachCulpritsOwnKey) {
  const Finding finding =
      Only(Diagnose(KeysJob(5, 3, {{1, {"cls", "mask"}}, {4, {"mask", "box"}}})));
  EXPECT_THAT(finding.culprits, ElementsAre(1, 4));
  EXPECT_EQ(finding.summary, "rank 4 skipped the all_reduce of 'cls' at train.py:22 (step=3)");
  EXPECT_THAT(finding.details,
              Contains("Also, rank 1 skipped the all_reduce of 'box' at train.py:22."));
}

TEST_P(Divergence, HistorySettlesTwoRanks) {
  for (const Rank odd : {0, 1}) {
    const Finding skipped = Only(Diagnose(KeysJob(2, 3, {{odd, {"cls", "mask"}}})));
    EXPECT_THAT(skipped.culprits, ElementsAre(odd));
    EXPECT_EQ(skipped.kind, Kind::kSkipped);
    const Finding extra = Only(Diagnose(KeysJob(2, 3, {{odd, {"cls", "mask", "box", "new"}}})));
    EXPECT_THAT(extra.culprits, ElementsAre(odd));
    EXPECT_THAT(extra.summary, HasSubstr("made an extra all_reduce of 'new'"));
  }
}

TEST_P(Divergence, NamesBothSidesWhereNothingCanChoose) {
  const Finding finding = Only(Diagnose(KeysJob(2, 0, {{1, {"cls", "mask"}}})));
  EXPECT_THAT(finding.culprits, ElementsAre(0, 1));
  EXPECT_THAT(finding.summary, HasSubstr("'box'"));
}

TEST_P(Divergence, WarnsOfKeysInAnotherOrder) {
  const Finding finding = Only(Diagnose(KeysJob(3, 3, {{1, {"cls", "box", "mask"}}})));
  EXPECT_EQ(finding.severity, Severity::kWarning);
  EXPECT_EQ(finding.summary,
            "rank 1 made the all_reduce of 'box' before the all_reduce of 'mask' at train.py:22, "
            "and ranks 0,2 the other way round (step=3)");
}

TEST_P(Divergence, WarnsOfRanksThatLackDifferentKeys) {
  const Finding finding =
      Only(Diagnose(KeysJob(2, 3, {{0, {"cls", "mask"}}, {1, {"cls", "box"}}})));
  EXPECT_EQ(finding.severity, Severity::kWarning);
  EXPECT_THAT(finding.summary, ::testing::AllOf(HasSubstr("'mask'"), HasSubstr("'box'")));
}

TEST_P(Divergence, OneOtherKeyAmongMatchingCallsIsAMismatch) {
  const Finding finding = Only(Diagnose(KeysJob(3, 3, {{0, {"cls", "other", "box"}}})));
  EXPECT_EQ(finding.summary,
            "rank 0 passed 'other' to the all_reduce at train.py:22, where ranks 1,2 passed 'mask' "
            "(step=3)");
}

TEST_P(Divergence, ALoopCounterSettlesTwoRanksInALaterEpoch) {
  // Rank 1 drops the second epoch's tenth step, or else has one batch fewer in it.
  for (const int64_t missed : {9, 29}) {
    JobPlan plan(2);
    for (Rank rank = 0; rank < 2; ++rank) {
      for (int epoch = 0; epoch < 2; ++epoch) {
        for (int64_t step = 0; step < 30; ++step) {
          if (epoch == 0 && step == 1)
            plan.programs[rank].push_back(
                {.line = 11, .operation = "barrier", .step = step, .loops = {10}});
          if (rank == 1 && epoch == 1 && step == missed) continue;
          plan.programs[rank].push_back({.line = 12, .step = step, .loops = {10}});
        }
        plan.programs[rank].push_back({.line = 20, .dtype = "int64"});
      }
    }
    EXPECT_THAT(Only(Diagnose(plan)).summary,
                ::testing::StartsWith("rank 1 skipped the all_reduce at train.py:12"));
  }
}

TEST_P(Divergence, WarnsOncePerSiteWithACountUnlessIgnored) {
  const JobPlan plan = Loop(3, 9, [](Rank rank, int64_t step) {
    return rank == 1 && step >= 4 ? Logging({"b", "a", "c"}) : Logging({"a", "b", "c"});
  });
  EXPECT_EQ(Only(Diagnose(plan)).count, 5);
  EXPECT_THAT(Diagnose(plan, {.settings = {.ignored_sites = {"train.py:22"}}}).findings, IsEmpty());
  EXPECT_THAT(
      Diagnose(plan, {.settings = {.ignored_sites = {"rain.py:22", "train.py:2"}}}).findings,
      SizeIs(1));
}

TEST_P(Divergence, IgnoringASiteSilencesNoError) {
  const Report report =
      Diagnose(KeysJob(3, 3, {{1, {"cls"}}}), {.settings = {.ignored_sites = {"train.py:22"}}});
  EXPECT_EQ(report.verdict, Verdict::kFault);
}

TEST_P(Divergence, OnlyNotesKeysThatHaveAlwaysDiffered) {
  const JobPlan plan =
      Loop(2, 6, [](Rank rank, int64_t) { return Logging({"shard" + std::to_string(rank)}); });
  EXPECT_EQ(Only(Diagnose(plan)).severity, Severity::kNote);
}

TEST_P(Divergence, TracesADroppedStepBackBeyondTheCallsThatAreKept) {
  JobPlan plan = Loop(2, 6000, [](Rank rank, int64_t step) {
    return rank == 0 && step == 40 ? Program{} : Program{Gradients()};
  });
  for (Program& program : plan.programs) program.push_back({.line = 30, .operation = "barrier"});
  const Finding finding =
      Only(Diagnose(plan, {.duration = 600 * kSecond, .settle_after_error = kSecond}));
  EXPECT_EQ(finding.summary,
            "rank 0 skipped the all_reduce in backward() at train.py:12 for step=40");
  EXPECT_THAT(finding.details, Contains(HasSubstr("5959 calls paired wrongly")));
}

// Rank 0's counter passes over step 5, and runs one further to make up for it.
JobPlan WithHarmlessSkipInCounter(JobPlan plan) {
  for (Op& op : plan.programs[0]) {
    if (op.step >= 5) ++*op.step;
  }
  return plan;
}

TEST_P(Divergence, AnOldSkipInACounterIsNotBlamedForAMessagesSize) {
  const JobPlan plan = WithHarmlessSkipInCounter(Loop(2, 120, [](Rank rank, int64_t step) {
    return Program{{.line = 12 + rank,
                    .operation = rank == 0 ? "recv" : "send",
                    .count = rank == 1 && step == 100 ? 9U : 4U,
                    .peer = 1 - rank}};
  }));
  EXPECT_THAT(Only(Diagnose(plan)).culprits, ElementsAre(1));
}

TEST_P(Divergence, AnOldSkipInACounterIsNotBlamedForACollective) {
  const std::vector<std::tuple<Rank, Program, std::string>> cases{
      {0, Logging({"cls"}), "rank 0 skipped the all_reduce of 'box' at train.py:22"},
      {1, Logging({"cls", "box", "new"}),
       "rank 1 made an extra all_reduce of 'new' at train.py:22"},
      {1,
       {{.line = 12, .count = 7, .in_backward = true}},
       "rank 1 passed float32[7] (7 elements) to the all_reduce in backward() at train.py:12, "
       "where rank 0 passed float32[1000] (1000 elements)"}};
  for (const auto& entry : cases) {
    const JobPlan plan = WithHarmlessSkipInCounter(Loop(2, 60, [&](Rank rank, int64_t step) {
      return rank == std::get<0>(entry) && step == 50 ? std::get<1>(entry)
                                                      : Logging({"cls", "box"});
    }));
    EXPECT_EQ(Only(Diagnose(plan)).summary, std::get<2>(entry));
  }
}

TEST_P(Divergence, ASkipInACounterIsNotBlamedOnceTheCountersAgreeAgain) {
  // In the first epoch rank 0 has one batch more and drops one. In the second, rank 1 has one more.
  JobPlan plan(2);
  for (Rank rank = 0; rank < 2; ++rank) {
    for (Rank epoch = 0; epoch < 2; ++epoch) {
      for (int64_t step = 0; step < (rank == epoch ? 21 : 20); ++step) {
        if (rank == 0 && epoch == 0 && step == 5) continue;
        plan.programs[rank].push_back({.line = 12, .step = step, .loops = {10}});
      }
      plan.programs[rank].push_back({.line = 20, .operation = "barrier"});
    }
  }
  const Finding finding = Only(Diagnose(plan));
  EXPECT_THAT(finding.summary, ::testing::Not(HasSubstr("step=5")));
  EXPECT_THAT(finding.culprits, Contains(1));
}

TEST_P(Divergence, TracesAMessageToADroppedStepWhenItsLoopRunsOut) {
  JobPlan plan = Loop(2, 120, [](Rank rank, int64_t step) {
    if (rank == 1 && step == 5) return Program{};
    return Program{{.line = 12 + rank, .operation = rank == 0 ? "recv" : "send", .peer = 1 - rank}};
  });
  // The receiver's own history would blame it: its last message is smaller than all before.
  plan.programs[0].back().count = 0;
  plan.programs[1].push_back({.line = 30, .operation = "send", .peer = 0});
  EXPECT_THAT(Only(Diagnose(plan)).culprits, ElementsAre(1));
}

TEST_P(Divergence, AnotherReductionForOneStepAddsNoCall) {
  for (const int keys : {2, 12}) {
    const Finding finding = Only(Diagnose(Loop(2, 12, [&](Rank rank, int64_t step) {
      Program program;
      for (int key = 0; key < keys; ++key) {
        program.push_back({.line = 22,
                           .reduction = rank == 1 && step == 5 ? "max" : "sum",
                           .key = "head" + std::to_string(key),
                           .loops = {20}});
      }
      return program;
    })));
    EXPECT_EQ(finding.summary,
              "rank 1 passed op max to the all_reduce of 'head0' at train.py:22, where rank 0 "
              "passed op sum (step=5)");
  }
}

TEST_P(Divergence, APeriodicCallMadeAStepEarlyIsAnExtraOne) {
  JobPlan plan = Loop(3, 12, [](Rank rank, int64_t step) {
    Program program{Gradients()};
    if (step == (rank == 2 ? 3 : 4)) program.push_back({.line = 24, .operation = "all_gather"});
    return program;
  });
  // Each host waits for the result, so none is seen past the call.
  for (Program& program : plan.programs) {
    program.insert(std::ranges::find(program, 24U, &Op::line) + 1,
                   {.type = Op::Type::kSleep, .line = 24, .duration = 3600 * kSecond});
  }
  EXPECT_EQ(Only(Diagnose(plan)).summary,
            "rank 2 made an extra all_gather at train.py:24 (step=3)");
}

TEST_P(Divergence, GivesBothValuesOfEachArgumentThatDiffers) {
  const std::vector<std::pair<Op, std::string>> cases{
      {{.operation = "reduce", .count = 5, .root = 0}, "float32[5]"},
      {{.operation = "reduce", .dtype = "int32", .root = 0}, "int32[1]"},
      {{.operation = "reduce", .reduction = "max", .root = 0}, "op max"},
      {{.operation = "reduce", .root = 1}, "root 1"}};
  for (const auto& entry : cases) {
    const Finding finding = Only(Diagnose(Loop(2, 20, [&](Rank rank, int64_t step) {
      return Program{rank == 0 && step == 4 ? entry.first : Op{.operation = "reduce", .root = 0}};
    })));
    EXPECT_EQ(finding.kind, Kind::kMismatch);
    EXPECT_THAT(finding.summary, HasSubstr("rank 0 passed " + entry.second));
    EXPECT_THAT(finding.summary, HasSubstr("where rank 1 passed"));
  }
}

TEST_P(Divergence, TwoIndependentFaultsAreTwoFindings) {
  JobPlan plan = Loop(4, 6, [](Rank rank, int64_t step) {
    return Program{{.group = 1 + rank / 2, .count = step == 4 && rank % 3 == 0 ? 9U : 1U}};
  });
  plan.AddGroup({0, 1});
  plan.AddGroup({2, 3});
  const Report report = Diagnose(plan);
  ASSERT_THAT(report.findings, SizeIs(2));
  EXPECT_THAT((Ranks{report.findings[0].culprits.at(0), report.findings[1].culprits.at(0)}),
              ::testing::UnorderedElementsAre(0, 3));
}

}  // namespace
}  // namespace lockstep::testing
