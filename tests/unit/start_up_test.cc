#include <csignal>

#include "tests/unit/scripted_job.h"

namespace lockstep::testing {
namespace {

using StartUp = ScriptedJob;

TEST_F(StartUp, SixOfEightSaysWhoNeverJoinedAndWhereTheOthersWait) {
  for (Rank rank = 0; rank < 6; ++rank) Start({.rank = rank, .world_size = 8}).Join(0, World(8));
  EXPECT_EQ(Only(After(12 * kSecond)).severity, Severity::kNote);
  const Finding finding = Only(After(4 * kSecond));
  EXPECT_EQ(finding.kind, Kind::kInit);
  EXPECT_EQ(finding.severity, Severity::kError);
  EXPECT_EQ(finding.summary,
            "ranks 6,7 of 8 never joined, and ranks 0-5 have waited 15 s in the set-up of group "
            "default at train.py:5");
}

TEST_F(StartUp, ASlowStartIsANoteThatCloses) {
  FakeProcess& early = Start({.rank = 0, .world_size = 2});
  FakeProcess& late = Start({.rank = 1, .world_size = 2});
  early.Join(0, World(2));
  late.SampleStack(3);
  EXPECT_THAT(Only(After(12 * kSecond)).summary, HasSubstr("rank 1 is at train.py:3"));
  late.Join(0, World(2));
  late.EndJoin(0);
  early.EndJoin(0);
  EXPECT_TRUE(Only(After(20 * kSecond)).closed_at);
  EXPECT_EQ(worst_said_, Severity::kNote);
}

TEST_F(StartUp, ARankThatRaisesBeforeItJoinsIsTheCause) {
  Start({.rank = 0, .world_size = 2}).Join(0, World(2));
  Start({.rank = 1, .world_size = 2}).Raise("AssertionError", "stale.lock", 3);
  EXPECT_EQ(Only(After(20 * kSecond)).summary,
            "rank 1 raised AssertionError at train.py:3: stale.lock");
}

TEST_F(StartUp, AChildThatInheritsARanksVariablesIsNoRank) {
  Start({.rank = 0, .world_size = 2, .pid = 50});
  Start({.rank = 1, .world_size = 2});
  After(kSecond);
  FakeProcess& child = Start({.rank = 0, .world_size = 2, .pid = 51, .parent_pid = 50});
  child.Raise("ValueError", "", 3);
  child.Exit(1);
  EXPECT_THAT(After(5 * kSecond).findings, IsEmpty());
}

TEST_F(StartUp, AScriptThatRunsOnOneRankBeforeItsOwnIsNoRank) {
  FakeProcess& waiting = Start({.rank = 1, .world_size = 2});
  FakeProcess& script = Start({.rank = 0, .world_size = 2, .pid = 50});
  waiting.Join(0, World(2));
  After(kSecond);
  script.Exit(0);
  After(5 * kSecond);
  FakeProcess& own = Start({.rank = 0, .world_size = 2, .pid = 51});
  own.Join(0, World(2));
  for (FakeProcess* rank : {&waiting, &own}) rank->EndJoin(0);
  const Report report = After(20 * kSecond);
  EXPECT_EQ(report.ranks, 2);
  EXPECT_THAT(report.findings, IsEmpty());
  EXPECT_EQ(worst_said_, Severity::kNote);
}

TEST_F(StartUp, ARankMayFirstFormAWorldOfItsOwnOnTheSameStore) {
  FakeProcess& first = Start({.rank = 0, .world_size = 2});
  FakeProcess& second = Start({.rank = 1, .world_size = 2});
  pb::Record alone;
  alone.mutable_group()->set_id(9);
  alone.mutable_group()->set_backend(pb::Group::GLOO);
  alone.mutable_group()->set_size(1);
  alone.mutable_group()->set_whole_world(true);
  first.Add(alone);
  second.Join(0, World(2));
  EXPECT_THAT(After(3 * kSecond).findings, IsEmpty());
  first.Join(0, World(2), 5, 1);
  for (FakeProcess* rank : {&first, &second}) rank->EndJoin(0);
  first.Enter({.count = 1});
  second.Enter({.count = 2});
  EXPECT_EQ(Only(After(kSecond)).kind, Kind::kMismatch);
}

TEST_F(StartUp, UnequalWorldSizesAreAnErrorAtOnce) {
  for (Rank rank = 0; rank < 3; ++rank)
    Start({.rank = rank, .world_size = 3}).Join(0, World(rank == 1 ? 4 : 3));
  const Finding finding = Only(After(250 * kMillisecond));
  EXPECT_EQ(finding.summary, "rank 1 passed world size 4 at train.py:5, where ranks 0,2 passed 3");
}

TEST_F(StartUp, TwoProcessesWithOneRankAreAnErrorAtOnce) {
  for (const char* host : {"a", "b"})
    Start({.rank = 0, .world_size = 2, .host = host}).Join(0, World(2));
  const Finding finding = Only(After(250 * kMillisecond));
  EXPECT_THAT(finding.summary, HasSubstr("two processes claim rank 0 of 2"));
  EXPECT_THAT(finding.details, ElementsAre("No process has claimed rank 1."));
}

TEST_F(StartUp, ALeftOutNewGroupIsBlamedOnTheRankThatLeftItOut) {
  const auto ranks = StartWorld(4);
  for (Rank rank = 0; rank < 3; ++rank) ranks[rank]->Join(1, {0, 1, 2}, 22);
  ranks[3]->Join(1, World(4), 23);
  EXPECT_THAT(Only(After(20 * kSecond)).culprits, ElementsAre(3));
}

TEST_F(StartUp, DisjointGroupsMayShareAName) {
  const auto ranks = StartWorld(4);
  for (Rank rank = 0; rank < 4; ++rank) {
    ranks[rank]->Join(1, rank < 2 ? Ranks{0, 1} : Ranks{2, 3});
    ranks[rank]->EndJoin(1);
    ranks[rank]->Finish(ranks[rank]->Enter({.group = 1, .count = rank / 2 + 1}));
  }
  EXPECT_THAT(After(kSecond).findings, IsEmpty());
}

TEST_F(StartUp, CallsAreNeverMatchedAcrossRestarts) {
  // The second restart is for a change of members, which torchrun does not count.
  for (uint32_t attempt = 0; attempt < 3; ++attempt) {
    std::vector<FakeProcess*> ranks;
    for (Rank rank = 0; rank < 3; ++rank) {
      ranks.push_back(&Start({.rank = rank,
                              .world_size = 3,
                              .pid = 10 * attempt + rank + 10,
                              .restart_count = std::min(attempt, 1U)}));
      ranks.back()->Join(0, World(3));
      ranks.back()->EndJoin(0);
      ranks.back()->Finish(
          ranks.back()->Enter({.count = attempt == 2 && rank == 1 ? 9 : attempt + 1}));
    }
    After(kSecond);
    for (FakeProcess* rank : ranks) rank->Exit(0);
    After(kSecond);
  }
  const Finding finding = Only(After(kSecond));
  EXPECT_EQ(finding.attempt, 2);
  EXPECT_THAT(finding.culprits, ElementsAre(1));
}

}  // namespace
}  // namespace lockstep::testing
