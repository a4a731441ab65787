#include <gmock/gmock.h>

#include <random>

#include "collector/guard/router.h"

namespace lockstep {
namespace {

using testing::HasSubstr;
using GuardAnswer = guard::Reply::Kind;

guard::Statement SumOf(const std::string& key = "", int step = 0, uint64_t line = 1) {
  guard::Statement call{.operation = "all_reduce",
                        .count = 4,
                        .dtype = "float32",
                        .element_bytes = 4,
                        .reduction = "sum",
                        .where = "train.py:7",
                        .lines = {line},
                        .step = "step=" + std::to_string(step)};
  if (!key.empty()) call.keys.push_back({.source = 1, .name = "name", .text = key});
  return call;
}

class RefereedPair {
 public:
  explicit RefereedPair(bool strict = false) {
    for (const uint32_t rank : {0, 1})
      referee.Take(
          rank, {1, guard::Join{.rank = rank, .size = 2, .global_rank = rank, .strict = strict}});
  }

  bool Passes(guard::Statement first, guard::Statement second) {
    referee.Take(0, {1, std::move(first)});
    referee.Take(1, {1, std::move(second)});
    return last.kind == GuardAnswer::kAgreed;
  }

  void AgreeOn(const std::vector<std::string>& keys, int steps) {
    for (int step = 0; step < steps; ++step) {
      for (const std::string& key : keys) EXPECT_TRUE(Passes(SumOf(key, step), SumOf(key, step)));
    }
  }

  guard::Reply last;
  Referee referee{[this](uint64_t, const guard::Reply& reply) { last = reply; }};
};

TEST(Guard, StopsAKeyThatWasAgreedOnAndSaysItAsPlainText) {
  RefereedPair pair;
  pair.AgreeOn({"cls", "box"}, 2);
  EXPECT_FALSE(pair.Passes(SumOf("box", 2), SumOf("\x1b[2J\xc2\x9bmask", 2)));
  EXPECT_EQ(pair.last.text,
            "lockstep guard: a collective was stopped at step=2, because the ranks of its group "
            "disagree on its key: rank 0 called all_reduce (sum) of float32[4] with name='box' at "
            "train.py:7; rank 1 called all_reduce (sum) of float32[4] with name='?[2J?mask' at "
            "train.py:7.");
  EXPECT_TRUE(pair.Passes(SumOf("cls"), SumOf("cls")));
}

TEST(Guard, AgreementIsPerKey) {
  RefereedPair pair;
  for (int step = 0; step < 5; ++step) {
    EXPECT_TRUE(pair.Passes(SumOf("embedding"), SumOf("head")));
    pair.AgreeOn({"weight", "bias"}, 1);
  }
  EXPECT_FALSE(pair.Passes(SumOf("weight"), SumOf("bias")));
}

TEST(Guard, StopsAgreedKeysOfTwoLoopsFromMeeting) {
  RefereedPair pair;
  const auto in_second_loop = [](const std::string& key) {
    guard::Statement call = SumOf(key, 0, 2);
    call.keys.front().source = 2;
    return call;
  };
  for (int step = 0; step < 2; ++step) {
    pair.AgreeOn({"cls", "box"}, 1);
    for (const char* key : {"recall", "box"})
      EXPECT_TRUE(pair.Passes(in_second_loop(key), in_second_loop(key)));
  }
  EXPECT_TRUE(pair.Passes(SumOf("box"), in_second_loop("box")));
  EXPECT_TRUE(pair.Passes(SumOf("box"), SumOf()));
  EXPECT_FALSE(pair.Passes(SumOf("box"), in_second_loop("recall")));
}

TEST(Guard, TheManyCallsOfOneStepAreOneAgreement) {
  RefereedPair pair;
  pair.AgreeOn(std::vector<std::string>(100, "translate"), 1);
  EXPECT_TRUE(pair.Passes(SumOf("translate", 1), SumOf("summarise", 1)));
  pair.AgreeOn({"translate", "summarise"}, 50);
  EXPECT_TRUE(pair.Passes(SumOf("translate"), SumOf("summarise")));
}

TEST(Guard, TheReasonForAVoteIsNoKey) {
  for (const uint64_t line : {1, 2}) {
    RefereedPair pair;
    const auto vote = [](const std::string& reason, int step, uint64_t at) {
      guard::Statement call = SumOf(reason, step, at);
      call.reduction = "min";
      return call;
    };
    for (int step = 0; step < 20; ++step)
      EXPECT_TRUE(pair.Passes(vote("usable", step, 1), vote("usable", step, 1)));
    EXPECT_TRUE(pair.Passes(vote("usable", 20, 1), vote("too_short", 20, line)));
  }
}

TEST(Guard, StrictStopsKeysAndLinesFromTheStart) {
  EXPECT_FALSE(RefereedPair(true).Passes(SumOf("embedding"), SumOf("head")));
  EXPECT_FALSE(RefereedPair(true).Passes(SumOf("box", 0, 1), SumOf("box", 0, 2)));
  EXPECT_TRUE(RefereedPair(true).Passes(SumOf("box", 0), SumOf("box", 1)));
  EXPECT_TRUE(RefereedPair().Passes(SumOf("embedding", 0, 1), SumOf("head", 0, 2)));
}

TEST(Guard, MembersThatWouldDropDifferentCallsCannotGoOn) {
  RefereedPair pair;
  guard::Statement grouped = SumOf();
  grouped.count = 5;
  grouped.launched_after = 2;
  EXPECT_FALSE(pair.Passes(SumOf(), grouped));
  EXPECT_EQ(pair.last.kind, GuardAnswer::kBroken);
}

TEST(Guard, GivesUpOnAMemberThatLeavesOrNeverJoins) {
  RefereedPair pair;
  pair.referee.Take(0, {1, SumOf()});
  pair.referee.Disconnect(1);
  EXPECT_THAT(pair.last.text, HasSubstr("has left"));

  pair.referee.Take(0, {2, guard::Join{.size = 2}});
  pair.referee.Take(0, {2, SumOf()});
  for (uint32_t tick = 0; tick <= kGuardTicksToAppear; ++tick) pair.referee.Tick();
  EXPECT_THAT(pair.last.text, HasSubstr("have not reached the guard"));
}

TEST(Guard, JobsWithOtherStoresAreNotCompared) {
  RefereedPair pair;
  for (const uint32_t rank : {0, 1})
    pair.referee.Take(rank,
                      {2, guard::Join{.host = std::to_string(rank), .rank = rank, .size = 2}});
  for (const uint32_t rank : {0, 1}) pair.referee.Take(rank, {2, SumOf()});
  EXPECT_EQ(pair.last.kind, GuardAnswer::kAlive);
}

// Ranks on one or two nodes, which may be impatient at any time, and whose messages take any time.
class GuardedCluster {
 public:
  static constexpr uint64_t kCalls = 6;

  explicit GuardedCluster(uint32_t seed) : random_(seed) {
    for (size_t node = 0; node < 2; ++node) {
      nodes_[node].router.emplace(
          [this](const guard::Reply& reply) { ranks[reply.member].inbox.push_back(reply); },
          [this, node](const guard::Request& request) { nodes_[node].up.push_back(request); });
      nodes_[node].router->UseNewUpstream();
    }
    ranks.resize(2 + random_() % 3);
    for (SimulatedRank& rank : ranks) rank.node = seed % 2 * (random_() % 2);
    if (seed % 3 != 0) wrong_at = random_() % kCalls;
    for (int turn = 0; turn < 2000; ++turn) {
      Act(random_() % ranks.size());
      Carry(random_() % 2);
    }
  }

  struct SimulatedRank {
    size_t node = 0;
    bool has_joined = false;
    bool is_held = false;
    bool has_asked = false;
    bool was_stopped = false;
    uint64_t launched = 0;
    std::deque<guard::Reply> inbox;
  };

  std::vector<SimulatedRank> ranks;
  uint64_t wrong_at = kCalls;

 private:
  struct Node {
    std::optional<GuardRouter> router;
    std::deque<guard::Request> up;
    std::deque<guard::Reply> down;
  };

  void Act(uint32_t number) {
    SimulatedRank& rank = ranks[number];
    GuardRouter& router = *nodes_[rank.node].router;
    if (!std::exchange(rank.has_joined, true)) {
      const auto size = static_cast<uint32_t>(ranks.size());
      router.Take({number, guard::Join{.rank = number, .size = size}});
    } else if (!rank.inbox.empty()) {
      const guard::Reply reply = rank.inbox.front();
      rank.inbox.pop_front();
      EXPECT_NE(reply.kind, GuardAnswer::kUnguarded);
      rank.was_stopped |= reply.reason.has_value();
      if (!rank.was_stopped && reply.position == rank.launched &&
          std::exchange(rank.is_held, false))
        ++rank.launched;
    } else if (rank.is_held) {
      if (random_() % 4 == 0 && !std::exchange(rank.has_asked, true))
        router.Take({number, guard::Impatience{rank.launched}});
    } else if (!rank.was_stopped && rank.launched < kCalls) {
      guard::Statement call = SumOf();
      if (number == 1 && rank.launched == wrong_at) call.count = 5;
      rank.is_held = true;
      rank.has_asked = false;
      router.Take({number, call});
    }
  }

  void Carry(size_t number) {
    Node& node = nodes_[number];
    if (random_() % 2 == 0 && !node.up.empty()) {
      top_.Take(number, node.up.front());
      node.up.pop_front();
    } else if (!node.down.empty()) {
      node.router->TakeFromUpstream(node.down.front());
      node.down.pop_front();
    }
  }

  std::mt19937 random_;
  std::array<Node, 2> nodes_;
  Referee top_{
      [this](uint64_t node, const guard::Reply& reply) { nodes_[node].down.push_back(reply); }};
};

TEST(Guard, HoweverMessagesAreTimedEveryRightCallAndNoWrongOneIsLaunchedByAll) {
  for (uint32_t seed = 0; seed < 300; ++seed) {
    SCOPED_TRACE(seed);
    const GuardedCluster cluster(seed);
    uint64_t launched_by_all = GuardedCluster::kCalls;
    for (const auto& rank : cluster.ranks) {
      EXPECT_EQ(rank.was_stopped, cluster.wrong_at < GuardedCluster::kCalls);
      launched_by_all = std::min(launched_by_all, rank.launched);
    }
    EXPECT_EQ(launched_by_all == GuardedCluster::kCalls,
              cluster.wrong_at == GuardedCluster::kCalls);
    EXPECT_LE(std::min(cluster.ranks[0].launched, cluster.ranks[1].launched), cluster.wrong_at);
  }
}

}  // namespace
}  // namespace lockstep
