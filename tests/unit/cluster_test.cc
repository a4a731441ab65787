#include <csignal>

#include "collector/model/model.h"
#include "collector/sources/replay.h"
#include "tests/support/random_job.h"
#include "tests/support/scratch_dir.h"
#include "tests/unit/scripted_job.h"

namespace lockstep::testing {
namespace {

class Cluster : public ScriptedJob {
 protected:
  // One rank on each host.
  std::vector<FakeProcess*> StartOnHosts(Rank size, uint32_t restart_count = 0) {
    std::vector<FakeProcess*> ranks;
    for (Rank rank = 0; rank < size; ++rank) {
      ranks.push_back(&Start({.rank = rank,
                              .world_size = size,
                              .restart_count = restart_count,
                              .host = "node" + std::to_string(rank)}));
      ranks.back()->Join(0, World(size));
      ranks.back()->EndJoin(0);
    }
    After(kSecond);
    return ranks;
  }
};

TEST_F(Cluster, ASilentHostIsANoteThatClosesAndBlamesNobody) {
  const std::vector<FakeProcess*> ranks = StartOnHosts(3);
  EXPECT_THAT(After(8 * kSecond, ranks[1]).findings, IsEmpty());
  const Finding open = Only(After(5 * kSecond, ranks[1]));
  EXPECT_EQ(open.kind, Kind::kUnreachable);
  EXPECT_EQ(open.summary, "node1 is unreachable: no records come from rank 1");
  EXPECT_THAT(open.culprits, IsEmpty());
  const Finding closed = Only(After(2 * kSecond));
  EXPECT_TRUE(closed.closed_at);
  EXPECT_THAT(closed.summary, HasSubstr("node1 was unreachable for 1"));
  const Finding again = Only(After(13 * kSecond, ranks[2]));
  EXPECT_EQ(again.summary, "node2 is unreachable: no records come from rank 2");
  EXPECT_EQ(again.count, 2);
  EXPECT_EQ(worst_said_, Severity::kNote);
}

TEST_F(Cluster, ASilentSenderBesideOthersIsNoUnreachableHost) {
  const std::vector<FakeProcess*> ranks = StartWorld(3);
  After(kSecond);
  EXPECT_THAT(After(30 * kSecond, ranks[1]).findings, IsEmpty());
}

TEST_F(Cluster, AWaitForASilentHostNamesItAndBlamesNobody) {
  const std::vector<FakeProcess*> ranks = StartOnHosts(2);
  After(5 * kSecond, ranks[1]);
  ranks[0]->Block(ranks[0]->Enter(Gradients()));
  const Report report = After(20 * kSecond, ranks[1]);
  ASSERT_THAT(report.findings, SizeIs(2));
  EXPECT_THAT(report.findings[0].summary, HasSubstr("records from rank 1 on node1 are missing"));
  EXPECT_EQ(report.findings[1].kind, Kind::kUnreachable);
  for (const Finding& finding : report.findings) EXPECT_THAT(finding.culprits, IsEmpty());
}

TEST_F(Cluster, ASignalToOneNodesWrapperInterruptsTheJob) {
  const std::vector<FakeProcess*> ranks = StartOnHosts(2);
  ranks[0]->Block(ranks[0]->Enter(Gradients()));
  engine_.InterruptJobOf(engine_.LiveProcesses().back(), SIGTERM);
  ranks[1]->Die(SIGTERM);
  EXPECT_EQ(Only(After(8 * kSecond)).kind, Kind::kInterrupted);
  EXPECT_EQ(worst_said_, Severity::kNote);
}

TEST_F(Cluster, AnAttemptThatEndedAnHourAgoKeepsOnlyItsFinding) {
  const std::vector<FakeProcess*> first = StartOnHosts(2);
  first[1]->Raise("ValueError", "bad batch", 7);
  first[1]->Exit(1);
  After(kSecond);
  first[0]->Die(SIGTERM);
  const Finding cause = Only(After(8 * kSecond));
  StartOnHosts(2, 1);
  const size_t budget_of_both = engine_.model().budget_used;
  EXPECT_EQ(Only(After(3700 * kSecond)), cause);
  EXPECT_TRUE(engine_.model().attempts.front().retired);
  EXPECT_FALSE(engine_.model().attempts.back().retired);
  EXPECT_EQ(engine_.model().budget_used, budget_of_both / 2);
}

TEST_F(Cluster, GroupsPastTheLimitOnMembersAreRefusedAndSaidToBe) {
  FakeProcess& process = Start({});
  for (uint32_t id = 0; id < 8; ++id) {
    pb::Record record;
    record.mutable_group()->set_id(id);
    record.mutable_group()->set_key(id + 1);
    record.mutable_group()->set_size(1'000'000);
    process.Add(record);
  }
  EXPECT_THAT(After(100 * kMillisecond).limitations, Contains(HasSubstr("were not checked")));
  EXPECT_LE(engine_.model().budget_used, Model::kBudget);
}

TEST(Abort, ReachesALauncherThatWasHeardAfterItsRanks) {
  Engine engine;
  FakeProcess rank({.pid = 51, .parent_pid = 50});
  rank.Join(0, {0});
  engine.Ingest(rank.Take().bytes);
  pb::Process launcher;
  launcher.set_host("node0");
  launcher.set_pid(50);
  const uint64_t launcher_id = engine.Ingest(StreamEncoder(7, launcher).Take(0).bytes).process_id;
  EXPECT_THAT(engine.ProcessesOf(0), ElementsAre(launcher_id, ::testing::_));
}

TEST(Resend, AChapterPastAHoleIsReadOnlyOnceItsSenderHasGoneBack) {
  using Outcome = Engine::Receipt::Outcome;
  FakeProcess process({});
  std::vector<EncodedBatch> batches;
  for (; batches.size() < 2 || !batches.back().starts_chapter; process.now_us += 1000 * kSecond)
    batches.push_back(process.Take());
  for (const bool holds_all : {true, false}) {
    Engine engine;
    engine.ExpectResends();
    EXPECT_EQ(engine.Ingest(batches.front().bytes).outcome, Outcome::kRead);
    const Engine::Receipt receipt = engine.Ingest(batches.back().bytes);
    EXPECT_EQ(receipt.outcome, Outcome::kOutOfTurn);
    EXPECT_EQ(receipt.next_number, 1U);
    for (size_t next = holds_all ? 1 : batches.size() - 1; next < batches.size(); ++next)
      EXPECT_EQ(engine.Ingest(batches[next].bytes).outcome, Outcome::kRead);
  }
}

TEST(ClockSkew, ChangesNoVerdictOfSendersFiles) {
  const Settings settings{.stall_after = 3 * kSecond};
  for (uint64_t seed = 0; seed < 60; ++seed) {
    const RandomJob job = MakeRandomJob(seed, seed % 3 != 0);
    const auto analyze = [&](Micros max_clock_skew) {
      const ScratchDir dir;
      Simulate(job.plan, {.nccl = job.nccl,
                          .seed = seed,
                          .duration = 60 * kSecond,
                          .settings = settings,
                          .settle_after_error = 3 * kSecond,
                          .ranks_per_host = 1,
                          .max_clock_skew = max_clock_skew,
                          .sender_traces = dir.path()});
      std::vector<std::tuple<Kind, Severity, Ranks>> verdicts;
      for (const Finding& finding : Replay({dir.path()}, settings).report.findings)
        verdicts.emplace_back(finding.kind, finding.severity, finding.culprits);
      return verdicts;
    };
    EXPECT_EQ(analyze(86'400 * kSecond), analyze(1)) << "seed " << seed;
  }
}

}  // namespace
}  // namespace lockstep::testing
