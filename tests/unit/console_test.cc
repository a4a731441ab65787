#include <clocale>
#include <random>

#include "proto/sockets.h"
#include "tests/unit/scripted_job.h"
#include "viewer/console/screen/navigator.h"
#include "viewer/console/serving/answerer.h"
#include "viewer/operators/metrics.h"

namespace lockstep::testing {
namespace {

using ::testing::AllOf;
using ::testing::Not;
namespace wire = console::wire;

class Console : public ScriptedJob {
 protected:
  std::vector<FakeProcess*> StartOnHosts(Rank size, Rank per_host,
                                         const std::string& prefix = "node") {
    std::vector<FakeProcess*> ranks;
    const Ranks world = World(size);
    for (const Rank rank : world) {
      ranks.push_back(&Start({.rank = rank,
                              .world_size = size,
                              .nccl = true,
                              .host = prefix + std::to_string(rank / per_host)}));
      ranks.back()->Join(0, world);
      ranks.back()->EndJoin(0);
    }
    return ranks;
  }

  // One step of three keys. `culprit` leaves out the last, and then nobody gets any further.
  static void Step(const std::vector<FakeProcess*>& ranks, std::optional<Rank> culprit = {},
                   const std::string& last_key = "roi_acc") {
    for (Rank rank = 0; rank < ranks.size(); ++rank) {
      for (const Op& op : Logging({"loss_seg", "loss_aux", last_key})) {
        const bool is_stuck = culprit && op.key == last_key;
        const uint64_t call = ranks[rank]->Enter(is_stuck && rank == culprit ? Gradients() : op);
        if (!is_stuck) ranks[rank]->Finish(call);
      }
    }
  }

  console::Lines Draw(int width, int height) {
    answerer_.NoteChangedFindings();
    EXPECT_TRUE(answer_.ParseFromString(answerer_.Answer(navigator_.TakeQuery())));
    return navigator_.Draw({console::Source::State::kLive, "live"}, width, height);
  }

  // At 80x24, with single spaces.
  std::string Screen() {
    std::string text;
    for (const console::Line& line : Draw(80, 24)) text += line.Plain() + " ";
    const auto repeated =
        std::unique(text.begin(), text.end(), [](char a, char b) { return a == ' ' && a == b; });
    return {text.begin(), repeated};
  }

  console::Answerer answerer_{engine_, 1};
  wire::Answer answer_;
  console::Navigator navigator_{answer_};
};

TEST_F(Console, NamesRankHostLineAndKeyOfFourHosts) {
  const auto ranks = StartOnHosts(8, 2);
  for (int step = 0; step < 4; ++step) Step(ranks);
  Step(ranks, 5);
  After(100 * kMillisecond);
  EXPECT_THAT(Screen(), AllOf(HasSubstr("FAULT 8 ranks on 4 hosts"), HasSubstr("rank 5 on node2"),
                              HasSubstr("'roi_acc' at train.py:22"), HasSubstr("node2 4-5 .X")));
}

TEST_F(Console, ShowsASilentHostAsUnreachableAndNotAsWaitedFor) {
  const auto ranks = StartOnHosts(3, 1);
  After(100 * kMillisecond);
  for (FakeProcess* rank : ranks) rank->Enter(Gradients());
  After(20 * kSecond, ranks[2]);
  EXPECT_THAT(Screen(), AllOf(HasSubstr("1 host unreachable for 20 s: node2"),
                              HasSubstr("node2 2 ?"), Not(HasSubstr("Waited for"))));
  After(200 * kMillisecond);
  EXPECT_THAT(Screen(), AllOf(HasSubstr("node2 2 w"), Not(HasSubstr("host unreachable for"))));
}

TEST_F(Console, MeasuresCallRatesAndWhoIsWaitedFor) {
  const auto ranks = StartOnHosts(2, 2);
  for (int call = 0; call < 20; ++call) {
    const uint64_t early = ranks[0]->Enter(Gradients());
    After(250 * kMillisecond);
    ranks[1]->Finish(ranks[1]->Enter(Gradients()));
    ranks[0]->Finish(early);
    Screen();
  }
  After(200 * kMillisecond);
  EXPECT_THAT(Screen(), AllOf(HasSubstr("default 2 ranks 20 4.0"), HasSubstr("rank 1 node0 5 s")));
}

TEST_F(Console, KeepsTheStackOfARankThatRunsOn) {
  const auto ranks = StartOnHosts(2, 2);
  After(100 * kMillisecond);
  Screen();
  for (const int key : {int{'1'}, int{'s'}}) navigator_.Press(key);
  Screen();
  EXPECT_THAT(answerer_.TakeStackRequests(), SizeIs(1));
  ranks[1]->SampleStack(77);
  After(50 * kMillisecond);
  EXPECT_THAT(answerer_.TakeStackRequests(), IsEmpty());
  Step(ranks);
  After(200 * kMillisecond);
  EXPECT_THAT(Screen(), AllOf(HasSubstr("before its newest calls"), HasSubstr("train.py:77")));
}

TEST_F(Console, FitsAnySizeAfterAnyKeysAndPrintsNoControlCharacter) {
  ASSERT_NE(std::setlocale(LC_CTYPE, "C.UTF-8"), nullptr);
  const std::string hostile = "\x1b[2J\r\n\u009b\u202e\u65e5\u672ce\u0301";
  const auto ranks = StartOnHosts(150, 7, hostile);
  for (int step = 0; step < 4; ++step) Step(ranks, {}, hostile);
  Step(ranks, 101, hostile);
  After(1500 * kMillisecond);
  std::vector<int> keys{console::kTab, console::kEnter, console::kEscape};
  for (int key = console::kUp; key <= console::kOtherKey; ++key) keys.push_back(key);
  for (const char key : std::string("nstgja?19")) keys.push_back(key);
  std::mt19937 random(1);
  for (int round = 0; round < 500; ++round) {
    const int width = 1 + static_cast<int>(random() % 130);
    const int height = 1 + static_cast<int>(random() % 40);
    const console::Lines lines = Draw(width, height);
    ASSERT_EQ(std::ssize(lines), height);
    for (const console::Line& line : lines) {
      ASSERT_LE(line.width(), width);
      for (const console::Glyph& glyph : line.glyphs())
        ASSERT_TRUE(std::iswcntrl(glyph.letter) == 0 && glyph.letter != 0x202e) << line.Plain();
    }
    navigator_.Press(keys[random() % keys.size()]);
  }
  std::setlocale(LC_CTYPE, "C");
}

TEST_F(Console, BoundsAnAnswerAndTheMetricsWhateverJobsSay) {
  const std::string long_text(20'000, 'x');
  for (uint32_t job = 0; job < 250; ++job) {
    FakeProcess& process = Start({.pid = job + 1, .parent_pid = 1000 + job, .host = long_text});
    pb::Record record;
    record.mutable_identity()->set_rank(job == 0 ? UINT32_MAX : 0);
    record.mutable_identity()->set_world_size(job == 0 ? UINT32_MAX : 1);
    record.mutable_identity()->set_job(std::to_string(job) + long_text);
    process.Add(record);
    process.Raise("Error", long_text, 3);
  }
  After(100 * kMillisecond);
  wire::Query query;
  query.set_collector(1);
  query.set_stays(true);
  query.set_rank(0);
  size_t largest = 0;
  for (uint32_t job = 0; job < 4; ++job) {
    query.set_job(job);
    const std::string bytes = answerer_.LastAnswer(query);
    ASSERT_TRUE(answer_.ParseFromString(bytes));
    EXPECT_EQ(answer_.overview().jobs_left_out(), 50);
    largest = std::max(largest, bytes.size());
  }
  EXPECT_LT(largest, kMaxMessageBytes / 10);

  for (const auto& family : Metrics().Measure(engine_, {}, 0)) {
    if (family.name != "lockstep_job_restarts") continue;
    EXPECT_THAT(family.metric, SizeIs(Metrics::kMaxJobs));
    EXPECT_LT(family.metric[0].label[0].value.size(), 100);
    return;
  }
  FAIL() << "no metrics of jobs";
}

}  // namespace
}  // namespace lockstep::testing
