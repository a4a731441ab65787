#include "tests/unit/scripted_job.h"

namespace lockstep::testing {
namespace {

using Completion = ScriptedJob;

TEST_F(Completion, AWaitIsSeenThoughTheDriverStopsAnswering) {
  const std::vector<FakeProcess*> ranks = StartWorld(2, {.nccl = true});
  const uint64_t first = ranks[1]->Enter(Gradients());
  ranks[1]->Finish(first);
  ranks[0]->Enter(Gradients());
  ranks[0]->Enter({.line = 22});
  ranks[0]->polled_last_us = 0;
  const Finding finding = Only(After(20 * kSecond));
  EXPECT_EQ(finding.kind, Kind::kStalled);
  EXPECT_THAT(finding.culprits, ElementsAre(1));
  EXPECT_THAT(finding.summary, HasSubstr("train.py:22"));
}

TEST_F(Completion, ADriverThatStopsAnsweringIsNoFault) {
  const std::vector<FakeProcess*> ranks = StartWorld(2, {.nccl = true});
  ranks[0]->Enter(Gradients());
  ranks[0]->polled_last_us = 0;
  ranks[1]->Finish(ranks[1]->Enter(Gradients()));
  EXPECT_THAT(After(20 * kSecond).findings, IsEmpty());
}

TEST_F(Completion, ARankThatCannotSeeItsCallFinishDoesNotShiftBlameToThoseThatCan) {
  const std::vector<FakeProcess*> ranks = StartWorld(3, {.nccl = true});
  pb::Record lost_sight;
  lost_sight.mutable_abandon()->set_reason(pb::Abandon::UNOBSERVED);
  for (FakeProcess* rank : ranks)
    lost_sight.mutable_abandon()->set_sequence(rank->Enter(Gradients()));
  ranks[1]->Add(lost_sight);
  const Finding finding = Only(After(20 * kSecond));
  EXPECT_EQ(finding.kind, Kind::kTransport);
  EXPECT_THAT(finding.culprits, IsEmpty());
}

}  // namespace
}  // namespace lockstep::testing
