// Calls that reach PyTorch through a framework's frames, or through generated ones.
#include "tests/unit/scenario.h"

namespace lockstep::testing {
namespace {

using FrameworkFrames = OnBothBackends;
INSTANTIATE_TEST_SUITE_P(On, FrameworkFrames, ::testing::Bool(), NameBackend);

constexpr const char* kPackage = "/env/lib/python3.12/site-packages/trainer/sync.py";

Op Reducing(uint32_t line, const std::string& how, const std::string& key = "") {
  return {.line = line, .key = key, .callees = {{kPackage, "reduce", 7, {{"how", how}}}}};
}

// The framework's record(tag): a barrier before each of a sum and a count, under a longer name.
Program Recording(const std::vector<std::string>& tags) {
  Program program{Gradients()};
  for (const std::string& tag : tags) {
    uint32_t line = 0;
    for (const char* operation : {"barrier", "all_reduce", "barrier", "all_reduce"}) {
      program.push_back({.line = 20 + static_cast<uint32_t>(tag.size()),
                         .operation = operation,
                         .callees = {{kPackage, "sync", ++line, {{"slot", "train." + tag}}},
                                     {kPackage, "record", 50, {{"tag", tag}}}}});
    }
  }
  return program;
}

TEST_P(FrameworkFrames, TheNameOfAReductionIsNoKey) {
  const JobPlan plan = Loop(2, 6, [](Rank rank, int64_t step) {
    Program program{Gradients(), Reducing(15, "sum"), Reducing(22, "mean", "cls")};
    if (rank == 0 || step != 3) program.push_back(Reducing(22, "mean", "box"));
    return program;
  });
  EXPECT_EQ(Only(Diagnose(plan)).summary,
            "rank 1 skipped the all_reduce of 'box' at train.py:22 (step=3)");
}

TEST_P(FrameworkFrames, TheUsersOwnKeyMayBeCalledAfterAReduction) {
  const JobPlan plan = Loop(2, 6, [](Rank rank, int64_t step) {
    return rank == 1 && step == 3 ? Logging({"min"}) : Logging({"min", "max"});
  });
  EXPECT_EQ(Only(Diagnose(plan)).summary,
            "rank 1 skipped the all_reduce of 'max' at train.py:22 (step=3)");
}

TEST_P(FrameworkFrames, SeveralCallsForOneKeyAreNamedOnceAndAsTheUserWroteIt) {
  const Finding finding = Only(Diagnose(Loop(2, 6, [](Rank rank, int64_t step) {
    return rank == 1 && step == 3 ? Recording({"a", "ccc"}) : Recording({"a", "bb", "ccc"});
  })));
  EXPECT_EQ(finding.summary, "rank 1 skipped the all_reduce of 'bb' at train.py:22 (step=3)");
  EXPECT_THAT(finding.advice, HasSubstr("same keys"));
}

TEST_P(FrameworkFrames, ANewCallAtTheEndOfAFunctionIsNotTheNextStep) {
  // The trainer counts no step that lockstep can read.
  JobPlan plan(2);
  const auto in_step = [](uint32_t line, const std::string& operation) {
    return Op{.line = 40,
              .operation = operation,
              .callees = {{"/job/model.py", "step", line}, {kPackage, "closure", 5}}};
  };
  for (Rank rank = 0; rank < 2; ++rank) {
    for (int step = 0; step < 6; ++step) {
      plan.programs[rank].push_back(in_step(11, "all_reduce"));
      if (rank == 0 && step == 4) plan.programs[rank].push_back(in_step(13, "all_gather"));
      plan.programs[rank].push_back(
          {.line = 40, .count = 1000, .in_backward = true, .callees = {{kPackage, "closure", 9}}});
    }
  }
  EXPECT_EQ(Only(Diagnose(plan)).summary, "rank 0 made an extra all_gather at model.py:13");
}

TEST_P(FrameworkFrames, GeneratedCodeIsNotCitedWhereverItsCacheIs) {
  const std::string name = "cxy" + std::string(49, 'q') + ".py";
  for (const auto& entry : {std::pair{"/scratch/xy/" + name, std::string("train.py:22")},
                            std::pair{"/job/models/" + name, name + ":90"}}) {
    const JobPlan plan = Loop(3, 6, [&](Rank rank, int64_t step) {
      const uint64_t count = rank == 1 && step == 3 ? 2 : 1;
      return Program{{.line = 22, .count = count, .callees = {{entry.first, "call", 90}}}};
    });
    EXPECT_THAT(Only(Diagnose(plan)).summary, HasSubstr(" at " + entry.second + ","));
  }
}

}  // namespace
}  // namespace lockstep::testing
