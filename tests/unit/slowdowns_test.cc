#include <random>

#include "collector/model/model.h"
#include "collector/wording/redactor.h"
#include "tests/support/paced_job.h"
#include "tests/unit/scenario.h"
#include "viewer/console/screen/navigator.h"
#include "viewer/console/serving/answerer.h"
#include "viewer/operators/metrics.h"

namespace lockstep {
inline void PrintTo(const Slowdown& slowdown, std::ostream* out) { *out << slowdown.summary; }
}  // namespace lockstep

namespace lockstep::testing::slowness {
namespace {

using Acts = std::vector<Act>;
constexpr uint32_t kPlantedLine = 25;

Act Work(int64_t ms) { return {ms * kMillisecond}; }
Act Extra(int64_t ms, pb::Samples::Activity activity = pb::Samples::CODE) {
  return {ms * kMillisecond, kPlantedLine, activity};
}
Act Reduce(uint32_t group = 0, Micros transport = kMillisecond) {
  return {.call = Op{.line = 30, .group = group, .duration = transport}};
}
Act Message(const char* operation, Rank peer) {
  return {.call = Op{.line = 31, .operation = operation, .peer = peer}};
}

// Each step is 100 ms of work, the extra, and one collective.
PacedJob::Body Plain(const std::function<Act(Rank, int64_t)>& extra) {
  return [=](Rank rank, int64_t step) { return Acts{Work(100), extra(rank, step), Reduce()}; };
}

PacedJob::Body SlowLoader() {
  return [](Rank rank, int64_t step) {
    return Acts{Work(100),
                Extra(rank == 2 && step % 4 == 3 ? 250 : 0),
                {.call = Op{.line = 29, .operation = "broadcast", .root = 0}},
                Reduce()};
  };
}

// All forward passes and then all backward ones, of 6 microbatches through 4 stages.
PacedJob::Body Pipeline(int64_t extra_ms) {
  return [=](Rank rank, int64_t) {
    Acts acts;
    for (const int way : {1, -1}) {
      for (int micro = 0; micro < 6; ++micro) {
        if (rank - way < 4) acts.push_back(Message("recv", rank - way));
        acts.insert(acts.end(), {Work(20), Extra(rank == 2 ? extra_ms : 0)});
        if (rank + way < 4) acts.push_back(Message("send", rank + way));
      }
    }
    return acts;
  };
}

Slowdown OnlySlowdown(const PacedJob& job) {
  const Report report = job.MakeReport();
  EXPECT_EQ(report.verdict, Verdict::kOk);
  EXPECT_THAT(report.slowdowns, SizeIs(1));
  return report.slowdowns.empty() ? Slowdown{} : report.slowdowns[0];
}

void ExpectSlowdown(const PacedJob& job, const Ranks& ranks, SlowCause cause, double seconds) {
  const Slowdown slowdown = OnlySlowdown(job);
  EXPECT_EQ(slowdown.ranks, ranks);
  EXPECT_EQ(NameOf(slowdown.cause), NameOf(cause));
  EXPECT_NEAR(static_cast<double>(slowdown.lost) / kSecond, seconds, 0.15 * seconds);
  if (cause != SlowCause::kCode && cause != SlowCause::kGc) return;
  ASSERT_THAT(slowdown.sites, SizeIs(1));
  EXPECT_EQ(slowdown.sites[0].code.line, kPlantedLine);
}

TEST(Slowdowns, NameTheRankTheStepsAndTheLine) {
  PacedJob job(3);
  job.Run(81, SlowLoader());
  EXPECT_THAT(TextReport(job.MakeReport()),
              ::testing::StartsWith(
                  "lockstep: slow: rank 2 held the others up for 5.0 s, 39% of the run, in every "
                  "fourth step from step 3, at train.py:25 in train\n\n"
                  "  train.py:25  code_of_line(25)\n"
                  "  It began 202 ms after the first call, on node1.\n"));
  EXPECT_EQ(OnlySlowdown(job).step_count, 20);
}

TEST(Slowdowns, NeedNeitherCountersNorSamples) {
  PacedJob job(3);
  job.has_counter = job.is_sampled = false;
  job.Run(81, SlowLoader());
  const Slowdown slowdown = OnlySlowdown(job);
  EXPECT_THAT(slowdown.summary, HasSubstr("rank 2 held the others up for "));
  EXPECT_THAT(slowdown.summary, HasSubstr(", before the broadcast at train.py:29"));
  EXPECT_NEAR(slowdown.lost, 5 * kSecond, 300 * kMillisecond);
  EXPECT_EQ(slowdown.every, 4);
  EXPECT_THAT(slowdown.advice, HasSubstr("no stack samples"));
}

TEST(Slowdowns, PassOverARankThatWasKeptWaiting) {
  PacedJob job(4, {{0, 1}, {2, 3}, {0, 2}, {1, 3}});
  job.Run(60, [](Rank rank, int64_t step) {
    return Acts{Work(80), Extra(rank == 3 && step >= 20 ? 120 : 0), Reduce(1 + rank / 2),
                Reduce(3 + rank % 2), Reduce(1 + rank / 2)};
  });
  ExpectSlowdown(job, {3}, SlowCause::kCode, 4.8);
  EXPECT_EQ(OnlySlowdown(job).steps.at(0), 20);
  const Attempt& attempt = job.engine.model().attempts[0];
  for (const Process* process : attempt.processes)
    EXPECT_EQ(KeptWaiting(attempt).By(*process), process->rank == 3 ? 4800 * kMillisecond : 0);
}

TEST(Slowdowns, TellAHeavyStageFromAPipelinesBubble) {
  PacedJob even(4), uneven(4);
  even.Run(30, Pipeline(0));
  uneven.Run(30, Pipeline(15));
  EXPECT_THAT(even.MakeReport().slowdowns, IsEmpty());
  ExpectSlowdown(uneven, {2}, SlowCause::kCode,
                 static_cast<double>(uneven.Length() - even.Length()) / kSecond);
}

TEST(Slowdowns, NameAllRanksThatTakeTurns) {
  for (const auto& [activity, cause] :
       {std::pair(pb::Samples::GC, SlowCause::kGc), {pb::Samples::CODE, SlowCause::kCode}}) {
    for (const Rank ranks : {2, 3, 40}) {
      PacedJob job(ranks);
      job.Run(86, Plain([ranks, kind = activity](Rank rank, int64_t step) {
                return Extra(step % ranks == rank ? 150 : 0, kind);
              }));
      ExpectSlowdown(job, JobPlan(ranks).groups[0], cause, 86 * 0.15);
      EXPECT_THAT(OnlySlowdown(job).summary, HasSubstr(" took turns "));
    }
  }
}

TEST(Slowdowns, NameRanksThatTakeTurnsWithinAStep) {
  for (const auto& [micros, layers] : {std::pair(3, 1), {8, 1}, {4, 12}}) {
    SCOPED_TRACE(micros);
    PacedJob job(3);
    job.Run(30, [micros = micros, layers = layers](Rank rank, int64_t step) {
      Acts acts;
      for (int call = 0; call < micros * layers; ++call) {
        const bool is_long = (step + call / layers) % 3 == rank;
        acts.insert(acts.end(), {Work(120 / layers), Extra(is_long ? 240 / layers : 0), Reduce()});
      }
      return acts;
    });
    ExpectSlowdown(job, {0, 1, 2}, SlowCause::kCode, 30 * micros * 0.24);
    EXPECT_THAT(OnlySlowdown(job).summary, HasSubstr(" took turns "));
  }
}

TEST(Slowdowns, AreNeitherRolesThatAlternateNorJitterWithinAStep) {
  PacedJob roles(2), jitter(4);
  roles.Run(60, [](Rank rank, int64_t) {
    return Acts{Work(rank == 0 ? 100 : 1), Reduce(), Work(rank == 1 ? 100 : 1), Reduce()};
  });
  jitter.Run(60, [](Rank rank, int64_t step) {
    Acts acts;
    for (int micro = 0; micro < 8; ++micro) {
      const auto time = static_cast<int64_t>(70 + Mix(Mix(micro, rank), step) % 61);
      acts.insert(acts.end(), {Work(time), Reduce()});
    }
    return acts;
  });
  EXPECT_THAT(roles.MakeReport().slowdowns, IsEmpty());
  EXPECT_THAT(jitter.MakeReport().slowdowns, IsEmpty());
}

TEST(Slowdowns, CountOnceWhatRanksLoseTogether) {
  PacedJob half(4), most(3);
  half.Run(60, Plain([](Rank rank, int64_t) { return Extra(rank % 2 * 100); }));
  ExpectSlowdown(half, {1, 3}, SlowCause::kCode, 6);
  most.Run(60,
           Plain([](Rank rank, int64_t step) { return Extra(rank > 0 && step > 19 ? 90 : 0); }));
  ExpectSlowdown(most, {1, 2}, SlowCause::kCode, 3.6);
}

TEST(Slowdowns, KeepTwoReasonsApart) {
  PacedJob job(5);
  job.Run(80, Plain([](Rank rank, int64_t step) {
            if (rank == 1 && step % 4 == 0) return Extra(100, pb::Samples::GC);
            return Extra(rank == 4 && step % 4 == 2 ? 300 : 0);
          }));
  const std::vector<Slowdown> slowdowns = job.MakeReport().slowdowns;
  ASSERT_THAT(slowdowns, SizeIs(2));
  EXPECT_THAT(slowdowns[0].ranks, ElementsAre(4));
  EXPECT_THAT(slowdowns[1].summary, HasSubstr("in Python's garbage collector at train.py:25"));
}

TEST(Slowdowns, BlameTheCpuOrTheDeviceWhereSamplesSaySo) {
  for (const auto& [activity, cause] : {std::pair(pb::Samples::STARVED, SlowCause::kCpu),
                                        {pb::Samples::DEVICE, SlowCause::kDevice}}) {
    PacedJob job(3);
    job.Run(60,
            Plain([kind = activity](Rank rank, int64_t) { return Extra(rank / 2 * 80, kind); }));
    ExpectSlowdown(job, {2}, cause, 4.8);
  }
}

TEST(Slowdowns, BlameTheNetworkForACallThatIsSlowOnceAllHaveEntered) {
  for (const int64_t first : {0, 20}) {
    PacedJob job(4, {{0, 1}, {2, 3}});
    job.Run(first + 50, [=](Rank rank, int64_t step) {
      const Micros transport = (rank >= 2 && step >= first ? 81 : 1) * kMillisecond;
      return Acts{Work(100), Reduce(1 + rank / 2, transport), Reduce()};
    });
    ExpectSlowdown(job, {2, 3}, SlowCause::kNetwork, 4);
  }
}

TEST(Slowdowns, AreNotWarmUpSharedPausesOrOneStall) {
  const std::function<int64_t(Rank, int64_t)> extras[] = {
      [](Rank rank, int64_t step) { return rank == 1 && step < 8 ? 2000 : 0; },
      [](Rank, int64_t step) { return step % 10 == 9 ? 1000 : 0; },
      [](Rank, int64_t step) { return step > 30 ? 300 : 0; },
      [](Rank rank, int64_t step) {
        return rank != 1 ? 0 : step == 30 ? 3000 : step > 30 && step < 34 ? 20 : 0;
      }};
  for (const auto& extra : extras) {
    PacedJob job(3);
    job.Run(60, Plain([&](Rank rank, int64_t step) { return Extra(extra(rank, step)); }));
    EXPECT_THAT(job.MakeReport().slowdowns, IsEmpty());
  }
}

TEST(Slowdowns, AreNotLatenessThatOverlapHides) {
  PacedJob job(2);
  job.Run(60, [](Rank rank, int64_t) {
    Act overlapped = Reduce();
    overlapped.time = (rank == 1 ? 30 : 90) * kMillisecond;
    return Acts{Work(rank == 1 ? 70 : 10), overlapped};
  });
  EXPECT_THAT(job.MakeReport().slowdowns, IsEmpty());
}

TEST(Slowdowns, AreFoundAfterLostRecords) {
  PacedJob job(3);
  job.has_counter = false;
  job.Run(10, Plain([](Rank, int64_t) { return Extra(0); }));
  job.process(1).BeginGap();
  job.Run(7, Plain([](Rank, int64_t) { return Extra(0); }));
  job.process(1).EndGap();
  job.Run(60,
          Plain([](Rank rank, int64_t step) { return Extra(rank == 1 && step % 2 ? 200 : 0); }));
  const std::vector<Slowdown> slowdowns = job.MakeReport().slowdowns;
  ASSERT_THAT(slowdowns, SizeIs(1));
  EXPECT_THAT(slowdowns[0].ranks, ElementsAre(1));
  EXPECT_NEAR(slowdowns[0].lost, 6 * kSecond, kSecond);
}

TEST(Slowdowns, AreFoundBesideARankThatLeftTheLoop) {
  PacedJob job(4, {{1, 2, 3}});
  job.Run(200, [](Rank rank, int64_t) {
    return rank == 0 ? Acts{} : Acts{Work(100), Extra(rank == 2 ? 50 : 0), Reduce(1)};
  });
  ExpectSlowdown(job, {2}, SlowCause::kCode, 10);
}

TEST(Slowdowns, BeginLateInALongRunWhoseHistoryStaysBounded) {
  PacedJob job(2);
  job.Run(1500, Plain([](Rank rank, int64_t step) { return Extra(step < 1460 ? 0 : rank * 60); }));
  ExpectSlowdown(job, {1}, SlowCause::kCode, 2.4);
  const WorldPace& world = job.engine.model().attempts[0].paces.at(0);
  EXPECT_LE(world.history.columns.size(), StepHistory::kMaxColumns);
  EXPECT_EQ(world.history.columns.back().last.step, 1498);
  Redactor redactor(true);
  const Slowdown redacted = job.engine.Slowdowns(redactor).at(0);
  EXPECT_THAT(redacted.hosts, ElementsAre("<host 1>"));
  EXPECT_EQ(redacted.sites.at(0).code.source, "");
}

// The truth is the length of the same job without the delay.
TEST(Slowdowns, MatchWhatRandomJitteringJobsWouldHaveSaved) {
  for (uint64_t seed = 0; seed < 16; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    const Rank ranks = 2 + random() % 6;
    const Rank culprit = random() % ranks;
    const auto every = static_cast<int64_t>(1 + random() % 4);
    const auto delay = static_cast<int64_t>(120 + random() % 300);
    PacedJob even(ranks, {}, seed), slow(ranks, {}, seed);
    for (PacedJob* job : {&even, &slow}) {
      job->has_counter = seed % 2 == 0;
      job->Run(80, [&](Rank rank, int64_t step) {
        const bool is_late = job == &slow && rank == culprit && step % every == 0;
        return Acts{Work(static_cast<int64_t>(80 + Mix(Mix(seed, rank), step) % 41)),
                    Extra(is_late ? delay : 0), Reduce()};
      });
    }
    EXPECT_THAT(even.MakeReport().slowdowns, IsEmpty());
    const Slowdown slowdown = OnlySlowdown(slow);
    const auto saved = static_cast<double>(slow.Length() - even.Length());
    EXPECT_THAT(slowdown.ranks, ElementsAre(culprit));
    EXPECT_NEAR(static_cast<double>(slowdown.lost), saved, saved / 4);
  }
}

TEST(Slowdowns, AreShownLiveInTheConsoleAndTheMetrics) {
  PacedJob job(3);
  job.Run(41, SlowLoader());
  console::Answerer answerer(job.engine, 1);
  console::wire::Answer answer;
  console::Navigator navigator(answer);
  ASSERT_TRUE(answer.ParseFromString(answerer.Answer(navigator.TakeQuery())));
  std::string screen;
  for (const auto& line : navigator.Draw({console::Source::State::kLive, "live"}, 80, 24))
    screen += line.Plain() + "\n";
  EXPECT_THAT(screen, HasSubstr(" SLOW "));
  EXPECT_THAT(screen, HasSubstr("  slow     rank 2 held the others up for 2.5 s"));
  EXPECT_THAT(screen, HasSubstr("  where    train.py:25  code_of_line(25)"));

  std::map<std::string, double> values;
  for (const auto& family : Metrics().Measure(job.engine, {}, 0)) {
    for (const auto& metric : family.metric) {
      std::string name = family.name;
      for (const auto& label : metric.label) name += " " + label.value;
      values[name] = metric.gauge.value;
    }
  }
  EXPECT_EQ(values.at("lockstep_job_lost_seconds job code"), 2.5);
  EXPECT_EQ(values.at("lockstep_job_lost_seconds job gc"), 0);
  EXPECT_NEAR(values.at("lockstep_job_slowdown_ratio job code 2 node1"), 0.39, 0.01);
}

}  // namespace
}  // namespace lockstep::testing::slowness
