// LOCKSTEP_TEST_PROGRAMS sets how many programs each test makes, and LOCKSTEP_TEST_SEED the first
// seed.
#include <gtest/gtest.h>

#include <algorithm>

#include "collector/sources/replay.h"
#include "tests/support/random_correct_job.h"
#include "tests/support/random_job.h"
#include "tests/support/random_stream_job.h"
#include "tests/support/scratch_dir.h"
#include "tests/support/seeds.h"
#include "tests/support/simulation.h"
#include "viewer/reports/text_report.h"

namespace lockstep::testing {
namespace {

constexpr uint64_t kProgramsWithStreams = 200;

// A few run long enough that the engine has dropped their first messages.
int64_t ExtraSteps(uint64_t seed) {
  return seed % 50 == 23 ? 35 + static_cast<int64_t>(seed % 31) : 0;
}

// Also checks that the collector's trace gives the very same findings.
SimulationResult RunAndReplay(const JobPlan& plan, SimulationOptions options) {
  const ScratchDir trace;
  options.collector_trace = trace.path();
  SimulationResult live = Simulate(plan, options);
  const Report replayed = Replay({trace.path()}).report;
  EXPECT_TRUE(replayed.findings == live.report.findings)
      << "seed " << options.seed << "\n"
      << TextReport(live.report) << TextReport(replayed);
  return live;
}

SimulationResult RunAndReplay(const RandomJob& job, uint64_t seed) {
  return RunAndReplay(job.plan, {.nccl = job.nccl,
                                 .seed = seed,
                                 .duration = 300 * kSecond,
                                 .settings = {.stall_after = 3 * kSecond},
                                 .settle_after_error = 3 * kSecond});
}

TEST(RandomJobs, ACorrectOneNeverGetsAnErrorOrAWarning) {
  // A gap takes calls with private keys between their arrival and their comparison.
  for (const uint64_t seed : SeedsAfter({2681, 3258, 8016})) {
    const RandomJob job = MakeRandomJob(seed, false, ExtraSteps(seed));
    const SimulationResult result = RunAndReplay(job, seed);
    EXPECT_EQ(result.report.verdict, Verdict::kOk) << "seed " << seed;
    for (const Finding& said : result.changes) {
      EXPECT_EQ(said.severity, Severity::kNote)
          << "seed " << seed << ": " << job.description << "\n"
          << said.summary;
    }
  }
}

TEST(RandomJobs, OneFaultIsBlamedOnItsRankAlone) {
  // Cycles and skipped messages that only a short history after a gap decides, and a slow
  // rank that has only just begun to wait for a dead one.
  for (const uint64_t seed : SeedsAfter({550, 878, 1690, 2699, 4432, 6734})) {
    const RandomJob job = MakeRandomJob(seed, true, ExtraSteps(seed));
    const Report report = RunAndReplay(job, seed).report;
    const auto blames_rightly = [&](const Finding& finding) {
      return finding.severity != Severity::kError ||
             (std::ranges::count(finding.culprits, job.culprit) == 1 &&
              finding.culprits.size() <= (job.may_blame_two ? 2 : 1));
    };
    const bool is_right =
        report.verdict == Verdict::kFault && std::ranges::all_of(report.findings, blames_rightly);
    EXPECT_TRUE(is_right) << "seed " << seed << ": " << job.description << "\n"
                          << TextReport(report);
  }
}

TEST(RandomJobs, ACorrectOneWithStreamsNeverGetsAnError) {
  for (const uint64_t seed : SeedsAfter({}, kProgramsWithStreams)) {
    const RandomStreamJob job = MakeRandomStreamJob(seed, false);
    const SimulationResult result = RunAndReplay(job.plan, job.options);
    const auto is_too_grave = [&](const Finding& said) {
      return said.severity == Severity::kError ||
             (said.severity == Severity::kWarning && !job.may_warn);
    };
    const auto alarm = std::ranges::find_if(result.changes, is_too_grave);
    EXPECT_TRUE(alarm == result.changes.end()) << "seed " << seed << ": " << job.description << "\n"
                                               << Headline(*alarm) << Body(*alarm);
    EXPECT_TRUE(result.job_succeeded) << "seed " << seed << ": " << job.description;
  }
}

TEST(RandomJobs, NoCorrectProgramOfAnyKindGetsAnError) {
  // A trace on disk costs more than most programs do.
  constexpr uint64_t kProgramsPerReplay = 100;
  constexpr int kMostFailuresTold = 20;
  int failures = 0;
  // Lives so short that the records of one overtake those of the life before.
  for (const uint64_t seed :
       SeedsAfter({2677,  6739,  8030,  11229, 13869, 15958, 21575, 23625, 26810, 28885,
                   30998, 31255, 35816, 35901, 36285, 38128, 40599, 47759, 53080, 53889},
                  1000)) {
    RandomCorrectJob job = MakeRandomCorrectJob(seed);
    std::optional<ScratchDir> trace;
    if (seed % kProgramsPerReplay == 0)
      job.launch.worlds.front().options.collector_trace = trace.emplace().path();
    const SimulationResult result = Simulate(job.launch);
    const auto error = std::ranges::find(result.changes, Severity::kError, &Finding::severity);
    std::string trouble;
    if (!result.job_succeeded) {
      trouble = "the generated job did not succeed";
    } else if (error != result.changes.end()) {
      trouble = Headline(*error) + Body(*error);
    } else if (result.report.collectives == 0) {
      trouble = "no call was seen";
    } else if (trace && Replay({trace->path()}).report.findings != result.report.findings) {
      trouble = "its trace gives other findings";
    }
    if (trouble.empty()) continue;
    ADD_FAILURE() << "seed " << seed << ": " << job.description << "\n" << trouble;
    ASSERT_LT(++failures, kMostFailuresTold);
  }
}

TEST(RandomJobs, OneFaultAmongStreamsIsOneErrorOfItsKindAndRank) {
  for (const uint64_t seed : SeedsAfter({}, kProgramsWithStreams)) {
    const RandomStreamJob job = MakeRandomStreamJob(seed, true);
    const SimulationResult result = RunAndReplay(job.plan, job.options);
    ASSERT_FALSE(result.job_succeeded) << "seed " << seed << ": " << job.description;
    const std::vector<Finding>& findings = result.report.findings;
    const bool is_right = std::ranges::count(findings, Severity::kError, &Finding::severity) == 1 &&
                          findings[0].severity == Severity::kError &&
                          findings[0].kind == job.kind &&
                          findings[0].culprits == Ranks{job.culprit};
    EXPECT_TRUE(is_right) << "seed " << seed << ": " << job.description << "\n"
                          << TextReport(result.report);
  }
}

}  // namespace
}  // namespace lockstep::testing
