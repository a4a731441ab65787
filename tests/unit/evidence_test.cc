// What must not be blamed, and what may be said when records are missing.
#include <csignal>

#include "tests/unit/scripted_job.h"

namespace lockstep::testing {
namespace {

class Evidence : public ScriptedJob {
 protected:
  // Rank 0 of two is blocked in a call that rank 1 has not made.
  void StartWaiting() {
    launcher_ = &Start({.world_size = 0, .pid = 7});
    ranks_ = StartWorld(2, {.parent_pid = 7});
    call_ = ranks_[0]->Enter({});
    ranks_[0]->Block(call_);
    After(kSecond);
  }

  FakeProcess* launcher_ = nullptr;
  std::vector<FakeProcess*> ranks_;
  uint64_t call_ = 0;
};

TEST_F(Evidence, ASilentHostIsNotBlamed) {
  StartWaiting();
  const Finding finding = Only(After(25 * kSecond, ranks_[1]));
  EXPECT_THAT(finding.culprits, IsEmpty());
  EXPECT_THAT(finding.summary, HasSubstr("records from rank 1 are missing"));
}

TEST_F(Evidence, NoVerdictRestsOnAGap) {
  StartWaiting();
  ranks_[1]->BeginGap();
  ranks_[1]->Enter({});
  ranks_[1]->EndGap();
  ranks_[1]->Exit(0);
  const Report report = After(5 * kSecond);
  EXPECT_THAT(report.findings, IsEmpty());
  EXPECT_THAT(report.limitations, ElementsAre(HasSubstr("records of rank 1 were lost")));
}

TEST_F(Evidence, ACallThatNoThreadIsBlockedOnIsNoWaitOnGloo) {
  StartWorld(2)[0]->Enter({.operation = "recv", .peer = 1});
  EXPECT_THAT(After(60 * kSecond).findings, IsEmpty());
}

TEST_F(Evidence, CtrlCIsNoFaultThoughARankStaysBlocked) {
  StartWaiting();
  ranks_[1]->Raise("KeyboardInterrupt", "", 3);
  ranks_[1]->Die(SIGINT);
  EXPECT_EQ(Only(After(40 * kSecond)).summary, "the job was ended from outside with SIGINT");
  EXPECT_EQ(worst_said_, Severity::kNote);
}

TEST_F(Evidence, ARankThatLeavesCleanlyWhenItsLauncherAsksIsNoFault) {
  StartWaiting();
  for (FakeProcess* rank : ranks_) launcher_->Signal(*rank, SIGTERM);
  After(3 * kSecond);
  ranks_[1]->Exit(0);
  ranks_[0]->Fail(call_);
  ranks_[0]->Raise("RuntimeError", "Connection closed by peer", 1);
  ranks_[0]->Exit(1);
  EXPECT_EQ(Only(After(10 * kSecond)).kind, Kind::kInterrupted);
  EXPECT_EQ(worst_said_, Severity::kNote);
}

TEST_F(Evidence, PreEmptionThatReachesARankBeforeItsLauncherIsNoFault) {
  StartWaiting();
  ranks_[1]->Die(SIGTERM);
  launcher_->Signal(*ranks_[0], SIGTERM);
  ranks_[0]->Die(SIGTERM);
  After(2 * kSecond);
  launcher_->Raise("SignalException", "got signal: 15", 1);
  EXPECT_EQ(Only(After(10 * kSecond)).kind, Kind::kInterrupted);
  EXPECT_EQ(worst_said_, Severity::kNote);
}

TEST_F(Evidence, ARankKilledAloneIsTheCauseAndThoseTheLauncherKillsAreVictims) {
  StartWaiting();
  ranks_[1]->Die(SIGKILL);
  launcher_->Signal(*ranks_[0], SIGTERM);
  ranks_[0]->Die(SIGTERM);
  launcher_->Raise("ChildFailedError", "", 1);
  EXPECT_THAT(Only(After(2 * kSecond)).culprits, ElementsAre(1));
}

TEST_F(Evidence, ACallThatFailsWhileItsPeerLivesHasTimedOut) {
  StartWaiting();
  ranks_[1]->SampleStack(80);
  After(2 * kSecond);
  ranks_[0]->Fail(call_);
  ranks_[0]->Raise("RuntimeError", "Timed out waiting 3000ms", 1);
  ranks_[0]->Exit(1);
  After(500 * kMillisecond);
  launcher_->Signal(*ranks_[1], SIGTERM);
  ranks_[1]->Die(SIGTERM);
  const Finding finding = Only(After(10 * kSecond));
  EXPECT_EQ(finding.kind, Kind::kStalled);
  EXPECT_THAT(finding.culprits, ElementsAre(1));
}

TEST_F(Evidence, ALaterCtrlCDoesNotExcuseAnException) {
  StartWaiting();
  ranks_[1]->Raise("IndexError", "", 3);
  After(kSecond);
  engine_.Interrupt(SIGINT);
  ranks_[0]->Die(SIGINT);
  EXPECT_THAT(Only(After(5 * kSecond)).summary, HasSubstr("IndexError"));
}

TEST_F(Evidence, ASecondCtrlCDoesNotMakeAFaultOfTheFirst) {
  StartWaiting();
  engine_.Interrupt(SIGINT);
  ranks_[1]->Exit(1);
  After(8 * kSecond);
  engine_.Interrupt(SIGINT);
  EXPECT_EQ(Only(After(2 * kSecond)).kind, Kind::kInterrupted);
  EXPECT_EQ(worst_said_, Severity::kNote);
}

TEST_F(Evidence, ARequestToSaveExcusesNoException) {
  StartWaiting();
  engine_.Interrupt(SIGUSR1);
  launcher_->Signal(*ranks_[1], SIGUSR1);
  After(kSecond);
  ranks_[1]->Raise("IndexError", "", 3);
  EXPECT_THAT(Only(After(kSecond)).summary, HasSubstr("IndexError"));
}

TEST_F(Evidence, AHostThatVanishesIsBlamedRatherThanThoseWhoLoseIt) {
  StartWaiting();
  ranks_[0]->Fail(call_);
  ranks_[0]->Raise("RuntimeError", "Connection closed by peer", 1);
  After(200 * kMillisecond, ranks_[1]);
  EXPECT_THAT(Only(After(6 * kSecond, ranks_[1])).summary, HasSubstr("rank 1 on node0 vanished"));
}

TEST_F(Evidence, ASlowRankIsNotBlamedWhenARankThatWaitsForItIsKilled) {
  const auto ranks = StartWorld(3);
  ranks[0]->Block(ranks[0]->Enter({}));
  const uint64_t call = ranks[1]->Enter({});
  ranks[1]->Block(call);
  After(3 * kSecond);
  ranks[0]->Die(SIGKILL);
  ranks[1]->Fail(call);
  EXPECT_THAT(Only(After(5 * kSecond)).culprits, ElementsAre(0));
}

TEST_F(Evidence, ARankThatExitsWithItsNcclCallUnfinishedIsNamedWhenItsPeerHangs) {
  const auto ranks = StartWorld(2, {.nccl = true});
  for (FakeProcess* rank : ranks) rank->Enter({});
  ranks[1]->Exit(0);
  EXPECT_THAT(After(5 * kSecond).findings, IsEmpty());
  EXPECT_THAT(Only(After(15 * kSecond)).summary,
              HasSubstr("rank 1 exited with code 0, and rank 0 has waited"));
}

TEST_F(Evidence, ARankThatReportsTheEndOfAWaitLastIsNotStuck) {
  engine_.Configure({.stall_after = kSecond});
  StartWaiting();
  After(3 * kSecond);
  ranks_[1]->Finish(ranks_[1]->Enter({}));
  ranks_[0]->Finish(call_);
  EXPECT_EQ(Only(After(900 * kMillisecond, ranks_[0])).kind, Kind::kStalled);
  EXPECT_TRUE(Only(After(kSecond)).closed_at);
}

TEST_F(Evidence, OppositeOrderThatFinishesOnNcclWorksOnlyByLuck) {
  const auto ranks = StartWorld(2, {.nccl = true});
  for (Rank rank = 0; rank < 2; ++rank) {
    const uint64_t send = ranks[rank]->Enter({.line = 11, .operation = "send", .peer = 1 - rank});
    ranks[rank]->Finish(send);
    ranks[rank]->Finish(ranks[rank]->Enter({.line = 12, .operation = "recv", .peer = 1 - rank}));
  }
  const Finding finding = Only(After(kSecond));
  EXPECT_EQ(finding.severity, Severity::kWarning);
  EXPECT_THAT(finding.summary, HasSubstr("only by luck"));
}

TEST_F(Evidence, AnotherDtypeOfEqualBytesIsAWarningWhereNothingIsReduced) {
  const auto ranks = StartWorld(2);
  ranks[0]->Finish(ranks[0]->Enter({.operation = "broadcast", .count = 4, .root = 0}));
  ranks[1]->Finish(
      ranks[1]->Enter({.operation = "broadcast", .count = 2, .dtype = "int64", .root = 0}));
  EXPECT_EQ(Only(After(kSecond)).severity, Severity::kWarning);
}

TEST_F(Evidence, BytesThatAreNoBatchAreCountedAndChangeNothing) {
  StartWaiting();
  EXPECT_EQ(engine_.Ingest("\xff\xff\xff").outcome, Engine::Receipt::Outcome::kMalformed);
  const Report report = After(kSecond);
  EXPECT_THAT(report.findings, IsEmpty());
  EXPECT_THAT(report.limitations, ElementsAre("1 malformed message refused"));
}

}  // namespace
}  // namespace lockstep::testing
