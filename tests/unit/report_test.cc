#include "collector/wording/phrases.h"
#include "tests/unit/scenario.h"
#include "viewer/reports/json_report.h"

namespace lockstep::testing {
namespace {

Report MissingKey(const std::string& key) {
  return Simulate(Loop(3, 6,
                       [&](Rank rank, int64_t step) {
                         return rank == 1 && step == 3 ? Logging({"loss"}) : Logging({"loss", key});
                       }))
      .report;
}

TEST(TextReport, AlignsTheCallsAndShowsTheSource) {
  EXPECT_EQ(TextReport(MissingKey("roi_acc")),
            R"(lockstep: error: rank 1 skipped the all_reduce of 'roi_acc' at train.py:22 (step=3)

  group default (gloo, 3 ranks)
  call  ranks 0,2                                     rank 1
    10  all_reduce float32[1000]         train.py:12  same
    11  all_reduce float32[1] 'loss'     train.py:22  same
  > 12  all_reduce float32[1] 'roi_acc'  train.py:22  all_reduce float32[1000]  train.py:12

  train.py:22 in train  code_of_line(22)
  train.py:12 in train  code_of_line(12)
  Every rank must reduce the same keys in the same order. If a rank lacks a key, reduce a zero.

lockstep: 1 error in 36 calls by 3 ranks: rank 1 skipped the all_reduce of 'roi_acc' at train.py:22 (step=3)
)");
}

TEST(TextReport, AJobsTextCannotSteerTheTerminal) {
  const Report report = MissingKey("a\x1b[2J\r\n\xc2\x9bé");
  EXPECT_THAT(TextReport(report), HasSubstr(R"('a\x1b[2J\x0d\x0a\x9bé' at)"));
  EXPECT_EQ(TextReport(report).find_first_of("\x1b\r\x9b"), std::string::npos);
  EXPECT_THAT(JsonReport(report), HasSubstr(R"("name": "a\u001b[2J\r\n\u009b\u00e9")"));
}

TEST(Phrases, RanksAreFoldedIntoRuns) {
  EXPECT_EQ(NameRanks({3}), "rank 3");
  EXPECT_EQ(NameRanks({0, 1, 3, 4, 5, 9}), "ranks 0,1,3-5,9");
  Ranks even;
  for (Rank rank = 0; rank < 100; rank += 2) even.push_back(rank);
  EXPECT_EQ(NameRanks(even), "ranks 0,2,4,6,8,10,12,14,16,18,20,22 and 38 more");
}

}  // namespace
}  // namespace lockstep::testing
