// Folded streams, and the steps that a collector defers, must give the findings of the full
// records. LOCKSTEP_TEST_PROGRAMS sets how many programs each test makes.
#include <gtest/gtest.h>

#include <random>

#include "collector/sources/replay.h"
#include "proto/folded_log.h"
#include "tests/support/random_job.h"
#include "tests/support/random_routine_job.h"
#include "tests/support/random_stream_job.h"
#include "tests/support/scratch_dir.h"
#include "tests/support/seeds.h"
#include "tests/support/simulation.h"
#include "viewer/reports/text_report.h"

namespace lockstep::testing {
namespace {

// The last verdict on each fault, without its times.
auto GistOf(const Report& report) {
  std::multiset<std::tuple<Kind, Severity, Grounds, Ranks, Ranks, std::set<uint32_t>>> gist;
  for (const Finding& finding : report.findings) {
    std::set<uint32_t> lines;
    for (const CitedSite& site : finding.sites) lines.insert(site.code.line);
    gist.emplace(finding.kind, finding.severity, finding.grounds, finding.culprits, finding.waiting,
                 lines);
  }
  return gist;
}

// Returns the folded run.
SimulationResult ExpectSameFindings(const JobPlan& plan, SimulationOptions options,
                                    const std::string& description) {
  const SimulationResult full = Simulate(plan, options);
  options.folds_from = static_cast<Micros>(options.seed % 3) * 100 * kMillisecond;
  SimulationResult folded = Simulate(plan, options);
  // A run ends a while after its first error, which takes longer where counts must be asked for.
  EXPECT_TRUE(GistOf(folded.report) == GistOf(full.report) &&
              (folded.report.collectives == full.report.collectives ||
               full.report.verdict == Verdict::kFault))
      << "seed " << options.seed << ": " << description << "\n"
      << TextReport(full.report) << "folded:\n"
      << TextReport(folded.report);
  return folded;
}

TEST(FoldedStreams, GeneratedJobsGetTheFindingsOfTheirFullRecords) {
  for (const uint64_t seed : SeedsAfter({}, 100)) {
    const RandomJob job = MakeRandomJob(seed, seed % 4 != 0, 0);
    ExpectSameFindings(job.plan,
                       {.nccl = job.nccl,
                        .seed = seed,
                        .duration = 300 * kSecond,
                        .settings = {.stall_after = 3 * kSecond},
                        .settle_after_error = 3 * kSecond},
                       job.description);
    const RandomStreamJob streams = MakeRandomStreamJob(seed, seed % 2 == 1);
    ExpectSameFindings(streams.plan, streams.options, streams.description);
  }
}

TEST(FoldedStreams, AFaultAfterDeferredStepsGetsTheFindingOfTheFullRecords) {
  size_t jobs = 0;
  size_t deferred = 0;
  size_t with_findings = 0;
  for (const uint64_t seed : SeedsAfter({}, 60)) {
    const RandomRoutineJob job = MakeRandomRoutineJob(seed);
    const SimulationResult result = ExpectSameFindings(job.plan, job.options, job.description);
    ++jobs;
    deferred += result.most_steps_deferred >= 3;
    with_findings += !result.report.findings.empty();
  }
  EXPECT_GT(deferred, jobs * 3 / 4);
  EXPECT_GT(with_findings, jobs / 2);
}

TEST(FoldedStreams, ARankThatIsHeardLateOrNeverDoesNotKeepTheOthersFromDeferring) {
  for (const Micros lateness : {7 * kSecond, 1000 * kSecond}) {
    RandomRoutineJob job = MakeRandomRoutineJob(0);
    job.options.folds_from = 0;
    job.options.late_reporter = 1;
    job.options.lateness = lateness;
    const SimulationResult result = Simulate(job.plan, job.options);
    EXPECT_GE(result.most_steps_deferred, 3U) << job.description;
    EXPECT_EQ(result.report.verdict, Verdict::kOk) << TextReport(result.report);
    EXPECT_FALSE(result.report.unchecked.empty()) << TextReport(result.report);
  }
}

TEST(FoldedStreams, TheTraceGivesTheLiveFindingsWithOrWithoutTheSendersFiles) {
  for (uint64_t seed = 0; seed < 12; ++seed) {
    RandomRoutineJob job = MakeRandomRoutineJob(seed);
    const ScratchDir collected;
    const ScratchDir sent;
    job.options.folds_from = 0;
    job.options.collector_trace = collected.path();
    job.options.sender_traces = sent.path();
    const Report live = Simulate(job.plan, job.options).report;
    EXPECT_TRUE(Replay({collected.path()}).report.findings == live.findings) << "seed " << seed;
    const Report both = Replay({collected.path(), sent.path()}).report;
    EXPECT_TRUE(GistOf(both) == GistOf(live)) << "seed " << seed << "\n"
                                              << TextReport(live) << TextReport(both);
  }
}

TEST(FoldedStreams, ADurationIsKeptWithinSevenPercent) {
  std::mt19937_64 random(1);
  for (int trial = 0; trial < 10'000; ++trial) {
    const uint64_t time_us = random() >> (31 + random() % 33);
    const auto kept = static_cast<double>(Duration::Unpack(Duration::Pack(time_us)));
    EXPECT_NEAR(kept, static_cast<double>(time_us), 0.07 * static_cast<double>(time_us));
  }
}

TEST(FoldedStreams, BalancesAddUpOnlyIfEveryPairAgrees) {
  std::mt19937_64 random(1);
  for (uint32_t members = 2; members <= 64; ++members) {
    std::vector sent(members, std::vector<uint64_t>(members));
    std::vector expected = sent;
    for (uint32_t from = 0; from < members; ++from) {
      for (uint32_t to = 0; to < members; ++to) sent[from][to] = expected[to][from] = random() % 4;
    }
    const auto total = [&] {
      uint32_t sum = 0;
      for (uint32_t rank = 0; rank < members; ++rank)
        sum += BalanceOf(rank, sent[rank], expected[rank]);
      return sum;
    };
    EXPECT_EQ(total(), 0U);
    // One more to one peer and one fewer to another leave every plain sum as it was.
    ++sent[0][0];
    --sent[0][1];
    EXPECT_NE(total(), 0U);
  }
}

}  // namespace
}  // namespace lockstep::testing
