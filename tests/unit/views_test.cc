#include <gtest/gtest.h>

#include <random>

#include "collector/views/timeline.h"
#include "collector/views/wait_diagram.h"
#include "collector/wording/phrases.h"
#include "tests/support/random_job.h"
#include "tests/support/scratch_dir.h"
#include "tests/support/simulation.h"
#include "viewer/reports/analysis.h"
#include "viewer/reports/call_lines.h"
#include "viewer/reports/json_report.h"

namespace lockstep::testing {
namespace {

constexpr uint64_t kJobs = 60;

Analysis Read(const RandomJob& job, bool redact, const CallStream::Sink& each_call = {},
              bool observes_completion = true) {
  const ScratchDir trace;
  Simulate(job.plan, {.nccl = job.nccl,
                      .observes_completion = observes_completion,
                      .duration = 60 * kSecond,
                      .settings = {.stall_after = 3 * kSecond},
                      .settle_after_error = kSecond,
                      .collector_trace = trace.path()});
  Redactor redactor(redact);
  return ReadTraces({trace.path()}, {}, redactor, each_call);
}

std::string Json(const Analysis& analysis) {
  return JsonReport(analysis.report, analysis.overview);
}

// Pieces of lockstep's own sentences, so that the text's end is hard to tell.
std::string AwkwardText(uint64_t seed) {
  const std::vector<std::string> pieces{"'",  " '", "' at train.py:22", " and ", "node0", "step=3",
                                        ": ", "é",  "<key 1>"};
  std::mt19937_64 random(seed);
  std::string text;
  for (int i = 0; i < 4; ++i) text += pieces[random() % pieces.size()];
  return text;
}

TEST(Redaction, TheReportDoesNotDependOnTheKeysOrMessages) {
  size_t changed = 0;
  for (uint64_t seed = 0; seed < kJobs; ++seed) {
    const RandomJob job = MakeRandomJob(seed, true);
    RandomJob renamed = job;
    for (Program& program : renamed.plan.programs) {
      for (Op& op : program) {
        if (!op.key.empty()) op.key.insert(0, AwkwardText(seed));
        op.message += AwkwardText(seed);
      }
    }
    const std::string redacted = Json(Read(renamed, true));
    EXPECT_EQ(redacted, Json(Read(job, true))) << "seed " << seed;
    for (const char* secret : {"node", "step=", "code_of_line", "/job/", "\"name differs"})
      EXPECT_EQ(redacted.find(secret), std::string::npos) << "seed " << seed << ": " << secret;
    changed += redacted.find("<key 1>") != std::string::npos ? 1 : 0;
  }
  EXPECT_GT(changed, kJobs / 10);
}

TEST(Views, EveryCallIsHandedOnOnceAndEveryWaiterIsDrawnWaiting) {
  size_t arrows = 0;
  for (uint64_t seed = 0; seed < kJobs; ++seed) {
    std::set<std::pair<Rank, uint64_t>> seen;
    const Analysis analysis = Read(MakeRandomJob(seed, true), false, [&](const SeenCall& call) {
      EXPECT_TRUE(seen.emplace(call.rank(), call.call_id).second) << "seed " << seed;
    });
    EXPECT_EQ(seen.size(), analysis.report.collectives) << "seed " << seed;

    const Finding& cause = analysis.report.findings.at(0);
    const std::vector<WaitBox> boxes = DiagramOf(cause);
    for (size_t i = 0; i < cause.waits.size(); ++i) {
      Ranks reached = boxes[i].ranks;
      for (const size_t to : boxes[i].waits_for)
        reached.insert(reached.end(), boxes[to].ranks.begin(), boxes[to].ranks.end());
      EXPECT_TRUE(std::ranges::includes(Sorted(reached), cause.waits[i].waits_for))
          << "seed " << seed;
      arrows += boxes[i].waits_for.size();
    }
  }
  EXPECT_GT(arrows, 0U);
}

std::set<std::string> Outcomes(const RandomJob& job, bool observes_completion) {
  std::set<std::string> outcomes;
  const auto note = [&](const SeenCall& call) {
    outcomes.insert(NameOperands(call) + ": " + std::string(NameOf(call.state)));
  };
  Read(job, false, note, observes_completion);
  return outcomes;
}

TEST(Views, CallsNameGlobalRanksAndTheirOutcome) {
  RandomJob job{JobPlan(3)};
  const uint32_t group = job.plan.AddGroup({1, 2});
  const Op broadcast{.group = group, .operation = "broadcast", .root = 1};
  job.plan.programs[1] = {broadcast, {.group = group, .operation = "send", .peer = 2}};
  job.plan.programs[2] = {broadcast, {.group = group, .operation = "recv", .peer = 1}, {}};
  EXPECT_EQ(Outcomes(job, true),
            (std::set<std::string>{
                "broadcast float32[1] root 2: finished", "send float32[1] to rank 2: finished",
                "recv float32[1] from rank 1: finished", "all_reduce float32[1]: failed"}));
  job.nccl = true;
  EXPECT_TRUE(Outcomes(job, true).contains("all_reduce float32[1]: pending"));
  EXPECT_TRUE(Outcomes(job, false).contains("send float32[1] to rank 2: unknown"));
}

TEST(Views, ATimelineKeepsTheCallThatAHostHasRunFarAheadOf) {
  Attempt attempt;
  Process process;
  Group& group = attempt.groups.emplace_back();
  group.members.resize(1);
  Member& member = group.members[0];
  member.process = &process;
  Channel channel;
  Sequence sequence;
  sequence.channel = &channel;
  sequence.member = &member;

  TimelineRecorder recorder;
  const auto facts = std::make_shared<CallFacts>();
  for (uint64_t i = 0; i < 20'000; ++i) {
    recorder.Add({.facts = facts,
                  .sequence = &sequence,
                  .position = i,
                  .call_id = i,
                  .state = i < 10'000 ? SeenCall::State::kFinished : SeenCall::State::kPending});
  }
  const Timeline timeline = recorder.Conclude(attempt, {}, {});
  const std::vector<SeenCall>& calls = timeline.bands.at(0).lanes.at(0).calls;
  EXPECT_EQ(calls.size(), 2048U);
  EXPECT_LT(calls.front().position, 10'000U);
  EXPECT_GT(calls.back().position, 10'000U);
}

}  // namespace
}  // namespace lockstep::testing
