#include "collector/diagnosis/folding.h"

#include <random>

#include "tests/unit/scripted_job.h"

namespace lockstep::testing {
namespace {

// Drawn from few ranks, parts and times, so that many bear on each other or tie.
Diagnoses RandomDiagnoses(std::mt19937_64& random) {
  const auto below = [&](uint32_t limit) { return static_cast<uint32_t>(random() % limit); };
  const auto some_ranks = [&] { return below(3) == 0 ? Sorted({below(6), below(6)}) : Ranks{}; };
  const auto some_parts = [&] {
    Parts parts;
    if (below(3) == 0) parts.processes = {below(6), below(6)};
    if (below(4) == 0) parts.groups = {below(3)};
    if (below(3) == 0) parts.positions = {{below(3), below(4)}};
    return parts;
  };
  Diagnoses diagnoses;
  for (uint64_t i = 0, count = 2 + below(12); i < count; ++i) {
    const auto layer = static_cast<Layer>(below(5));
    const auto severity = static_cast<Severity>(layer == Layer::kAdvice ? 1 + below(2) : 0);
    Diagnosis& added = diagnoses.emplace_back(Kind::kStalled, severity,
                                              static_cast<Grounds>(below(3)), layer, std::any());
    added.check = i % 3;
    added.id = i / 3;
    added.culprits = some_ranks();
    added.waiting = some_ranks();
    added.count = 1 + below(3);
    added.began_at = below(4);
    if (below(4) == 0) added.closed_at = added.began_at + below(2);
    added.is_held_back = below(10) == 0;
    added.is_left_to_launcher = below(4) == 0;
    added.order = below(3);
    added.explains = some_parts();
    added.concerns = some_parts();
    added.follows_blame_of_any = some_ranks();
    added.follows_blame_of_all = some_ranks();
    added.follows_any_error = below(8) == 0;
    added.merges_as = below(3);
  }
  return diagnoses;
}

auto OutcomeOfFolding(const Diagnoses& diagnoses) {
  std::vector<std::tuple<uint64_t, uint64_t, Grounds, Ranks, uint32_t, bool>> outcome;
  for (const Diagnosis& cause : Fold(diagnoses)) {
    outcome.emplace_back(cause.check, cause.id, cause.grounds, cause.waiting, cause.count,
                         cause.EndsJob());
  }
  return outcome;
}

TEST(Folding, DoesNotDependOnTheOrderOfDiagnoses) {
  int partly_folded = 0;
  for (uint64_t seed = 0; seed < 300; ++seed) {
    std::mt19937_64 random(seed);
    Diagnoses diagnoses = RandomDiagnoses(random);
    const auto expected = OutcomeOfFolding(diagnoses);
    partly_folded += expected.size() > 1 && expected.size() < diagnoses.size();
    for (int order = 0; order < 10; ++order) {
      std::shuffle(diagnoses.begin(), diagnoses.end(), random);
      ASSERT_EQ(OutcomeOfFolding(diagnoses), expected) << "seed " << seed;
    }
  }
  EXPECT_GT(partly_folded, 100);
}

TEST(Folding, AnInferredErrorEndsTheJobOnlyWithAWaitPastTheLimit) {
  Diagnosis cause(Kind::kMismatch, Severity::kError, Grounds::kInferred, Layer::kCalls, {});
  cause.explains.groups = {1};
  const auto with_wait = [&](Severity severity, uint32_t group) {
    Diagnosis wait(Kind::kStalled, severity, Grounds::kThreshold,
                   severity == Severity::kError ? Layer::kEvents : Layer::kAdvice, {});
    wait.concerns.groups = {group};
    return Fold({wait, cause});
  };
  const Diagnoses early = with_wait(Severity::kWarning, 1);
  ASSERT_EQ(early.size(), 1U);
  EXPECT_FALSE(early[0].EndsJob());

  const Diagnoses late = with_wait(Severity::kError, 1);
  ASSERT_EQ(late.size(), 1U);
  EXPECT_EQ(late[0].kind, Kind::kMismatch);
  EXPECT_EQ(late[0].grounds, Grounds::kThreshold);
  EXPECT_TRUE(late[0].EndsJob());

  const Diagnoses apart = with_wait(Severity::kError, 2);
  ASSERT_EQ(apart.size(), 2U);
  EXPECT_EQ(apart[0].grounds, Grounds::kInferred);
}

using InferredCycle = ScriptedJob;

TEST_F(InferredCycle, EndsTheJobOnlyOnceItsWaitPassesTheLimit) {
  const std::vector<FakeProcess*> ranks = StartWorld(2, {.nccl = true});
  const std::array<Op, 2> calls{Op{.line = 11}, Op{.line = 12, .group = 1}};
  for (FakeProcess* rank : ranks) {
    rank->Join(1, World(2));
    rank->EndJoin(1);
    for (const Op& call : calls) rank->Finish(rank->Enter(call));
  }
  // Each could yet launch the other's call on a stream that it has never used.
  for (Rank rank = 0; rank < 2; ++rank) ranks[rank]->Enter(calls[rank]);
  const Finding early = Only(After(8 * kSecond));
  EXPECT_EQ(early.kind, Kind::kDeadlock);
  EXPECT_EQ(early.severity, Severity::kError);
  EXPECT_EQ(early.grounds, Grounds::kInferred);
  EXPECT_FALSE(early.ends_job);
  const Finding late = Only(After(10 * kSecond));
  EXPECT_EQ(late.id, early.id);
  EXPECT_EQ(late.grounds, Grounds::kThreshold);
  EXPECT_TRUE(late.ends_job);
}

// Six ranks, of which 0-2 form group 1 and 3-5 group 2.
class TwoFaults : public ScriptedJob {
 protected:
  using Blamed = std::pair<Kind, Ranks>;

  void SetUp() override {
    for (Rank rank = 0; rank < 6; ++rank) {
      ranks_[rank]->Join(GroupOf(rank), rank < 3 ? Ranks{0, 1, 2} : Ranks{3, 4, 5});
      ranks_[rank]->EndJoin(GroupOf(rank));
    }
  }

  static uint32_t GroupOf(Rank rank) { return 1 + rank / 3; }

  void Wait(Rank rank, uint32_t group, uint64_t count = 1) {
    ranks_[rank]->Block(ranks_[rank]->Enter({.line = 22, .group = group, .count = count}));
  }

  void PeersWaitFor(Rank absent) {
    for (Rank rank = 0; rank < 6; ++rank) {
      if (rank != absent && GroupOf(rank) == GroupOf(absent)) Wait(rank, GroupOf(rank));
    }
  }

  void PassAnotherSize(Rank culprit) {
    PeersWaitFor(culprit);
    Wait(culprit, GroupOf(culprit), 2);
  }

  void ExpectErrors(const std::vector<Blamed>& expected) {
    std::vector<Blamed> blamed;
    for (const Finding& finding : After(20 * kSecond).findings) {
      EXPECT_EQ(finding.severity, Severity::kError) << finding.summary;
      blamed.emplace_back(finding.kind, finding.culprits);
    }
    EXPECT_THAT(blamed, ::testing::UnorderedElementsAreArray(expected));
  }

  const std::vector<FakeProcess*> ranks_ = StartWorld(6);
};

TEST_F(TwoFaults, TwoMismatchesAreTwoFindings) {
  PassAnotherSize(1);
  PassAnotherSize(5);
  ExpectErrors({{Kind::kMismatch, {1}}, {Kind::kMismatch, {5}}});
}

TEST_F(TwoFaults, AMismatchAndAStuckRankElsewhereAreTwoFindings) {
  PassAnotherSize(1);
  PeersWaitFor(5);
  ExpectErrors({{Kind::kMismatch, {1}}, {Kind::kStalled, {5}}});
}

TEST_F(TwoFaults, TwoStallsAreTwoFindings) {
  PeersWaitFor(1);
  PeersWaitFor(5);
  ExpectErrors({{Kind::kStalled, {1}}, {Kind::kStalled, {5}}});
}

TEST_F(TwoFaults, TwoExceptionsAreTwoFindings) {
  PeersWaitFor(1);
  PeersWaitFor(5);
  ranks_[1]->Raise("ValueError", "bad batch", 7);
  ranks_[5]->Raise("OSError", "disk full", 8);
  for (const Rank rank : {1, 5}) ranks_[rank]->Exit(1);
  ExpectErrors({{Kind::kExited, {1}}, {Kind::kExited, {5}}});
}

TEST_F(TwoFaults, AWaitBehindAMismatchIsNoSecondOne) {
  PassAnotherSize(1);
  for (Rank rank = 3; rank < 6; ++rank) Wait(rank, 0);
  ExpectErrors({{Kind::kMismatch, {1}}});
}

}  // namespace
}  // namespace lockstep::testing
