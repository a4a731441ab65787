#include <csignal>
#include <random>

#include "collector/engine/engine.h"
#include "collector/model/call_observer.h"
#include "collector/sources/replay.h"
#include "proto/trace_reader.h"
#include "proto/trace_writer.h"
#include "tests/support/fake_process.h"
#include "tests/support/files.h"
#include "tests/support/random_job.h"
#include "tests/support/scratch_dir.h"
#include "tests/unit/scenario.h"

namespace lockstep::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::ThrowsMessage;

class Trace : public ::testing::Test {
 protected:
  // A job in which one rank may skip a key.
  static JobPlan Job(std::optional<Rank> culprit) {
    return Loop(3, 40, [&](Rank rank, int64_t step) {
      return rank == culprit && step == 30 ? Logging({"a"}) : Logging({"a", "b"});
    });
  }
  // One file per rank.
  void Record(bool with_fault) {
    Simulate(Job(with_fault ? std::optional<Rank>(1) : std::nullopt), {.sender_traces = dir()});
  }
  Report Analyze(const Settings& settings = {}) const { return Replay({dir()}, settings).report; }
  const fs::path& dir() const { return scratch_.path(); }

  static constexpr std::string_view kSummary =
      "rank 1 skipped the all_reduce of 'b' at train.py:22 (step=30)";

 private:
  ScratchDir scratch_;
};

TEST_F(Trace, SendersFilesGiveTheLiveVerdictThoughClocksAreSkewed) {
  for (uint64_t seed = 0; seed < 100; ++seed) {
    const ScratchDir files;
    const RandomJob job = MakeRandomJob(seed, seed % 2 == 1);
    const Settings settings{.stall_after = 3 * kSecond};
    const Report live = Simulate(job.plan, {.nccl = job.nccl,
                                            .seed = seed,
                                            .duration = 60 * kSecond,
                                            .settings = settings,
                                            .settle_after_error = 3 * kSecond,
                                            .sender_traces = files.path()})
                            .report;
    const Report replayed = Replay({files.path()}, settings).report;
    ASSERT_EQ(replayed.verdict, live.verdict) << "seed " << seed << "\n" << TextReport(replayed);
    if (live.verdict != Verdict::kFault) continue;
    EXPECT_EQ(replayed.findings[0].culprits, live.findings[0].culprits) << "seed " << seed << "\n"
                                                                        << TextReport(replayed);
  }
}

TEST_F(Trace, FilesMayBeRenamedCopiedNestedAndMixedWithOthers) {
  Record(true);
  fs::create_directories(dir() / "from node 1" / "x");
  fs::rename(dir() / "1.0.lockstep", dir() / "from node 1" / "x" / "rank one.bin");
  fs::copy(dir() / "0.0.lockstep", dir() / "0.0 (copy).lockstep");
  WriteFile(dir() / "an earlier copy", ReadFile(dir() / "2.0.lockstep").substr(0, 500));
  WriteFile(dir() / "train.log", "epoch 1\r\n");
  WriteFile(dir() / "empty", "");
  fs::create_directory_symlink(dir(), dir() / "loop");
  const Report report = Replay({dir()}).report;
  EXPECT_EQ(Only(report).summary, kSummary);
  EXPECT_THAT(report.limitations, ElementsAre(HasSubstr("no end is recorded for ranks 0-2")));
}

TEST_F(Trace, WhatLiesBesideItAndWasNotUsedIsNamed) {
  Record(false);
  EXPECT_THAT(Analyze().limitations, IsEmpty());
  fs::create_symlink(dir() / "nowhere", dir() / "broken link");
  WriteFile(dir() / "node2.tgz", "\x1f\x8b\x08 and so on");
  WriteFile(dir() / "checkpoint.pt", "PK\x03\x04 and so on");
  WriteFile(dir() / "nccl_trace_rank_0", R"({"version": "2.10", "pg_config": {}, "entries": []})");
  const Report report = Analyze();
  EXPECT_EQ(report.verdict, Verdict::kOk);
  EXPECT_THAT(report.limitations, ElementsAre(HasSubstr("broken link could not be read"),
                                              HasSubstr("node2.tgz); unpack"),
                                              HasSubstr("Flight Recorder dumps were not used")));
}

TEST_F(Trace, AnArchiveIsToBeUnpacked) {
  Record(true);
  const ScratchDir packed;
  for (const std::string options : {"cf", "czf"}) {
    const fs::path archive = packed.path() / options;
    const std::string command = "tar " + options + " " + archive.string() + " -C " + dir().string();
    ASSERT_EQ(std::system((command + " .").c_str()), 0);
    EXPECT_THAT([&] { Replay({archive}); }, ThrowsMessage<InputError>(HasSubstr("unpack it")));
  }
}

TEST_F(Trace, ANewerFormatIsRefusedWithBothVersions) {
  FileHeader header{kFileMagic, kFormatVersion + 1};
  header.checksum = header.ExpectedChecksum();
  WriteFile(dir() / "new", {reinterpret_cast<const char*>(&header), sizeof header});
  EXPECT_THAT(
      [&] { Analyze(); },
      ThrowsMessage<InputError>(HasSubstr("format 3, and this lockstep reads up to format 2")));
}

TEST_F(Trace, FoldersNestedPastTheLimitAreRefused) {
  fs::path deep = dir();
  for (int level = 0; level < 70; ++level) deep /= "x";
  fs::create_directories(deep);
  EXPECT_THAT([&] { Analyze(); }, ThrowsMessage<InputError>(HasSubstr("64 levels")));
}

// If each header's 4 MB were checksummed, this would take many minutes.
TEST_F(Trace, AFileOfFalseBlockHeadersIsPassedOver) {
  Record(true);
  const BlockHeader header{kBlockMarker, 4 << 20, 0};
  std::string bytes = ReadFile(dir() / "0.0.lockstep");
  while (bytes.size() < 8 << 20)
    bytes.append(reinterpret_cast<const char*>(&header), sizeof header);
  WriteFile(dir() / "0.0.lockstep", bytes);
  EXPECT_EQ(Only(Analyze()).summary, kSummary);
}

TEST_F(Trace, AFileThatVanishesWhileItIsReadIsNamed) {
  class Remover : public CallObserver {
    void OnEnter(const Sequence&, uint64_t, const EnteredCall&) override { fs::remove(path); }
    void OnFinish(const Process&, uint64_t, Micros) override {}

   public:
    fs::path path;
  } remover;
  remover.path = dir() / "1.0.lockstep";
  // Longer than what is read ahead.
  Simulate(Loop(3, 20'000, [](Rank, int64_t) { return Logging({"a"}); }),
           {.duration = 1000 * kSecond, .sender_traces = dir()});
  const Report report = Replay({dir()}, {}, &remover).report;
  EXPECT_EQ(report.verdict, Verdict::kOk);
  EXPECT_THAT(report.limitations, Contains(HasSubstr("1.0.lockstep was deleted while")));
}

TEST_F(Trace, AnAbsentFileIsNoRankThatNeverJoined) {
  for (Rank rank = 0; rank < 2; ++rank) {
    FakeProcess process({.rank = rank, .world_size = 3});
    TraceWriter writer(dir(), std::to_string(rank), TraceOrigin::kSender);
    process.Join(0, {0, 1, 2});
    for (process.now_us = kSecond; process.now_us < 20 * kSecond; process.now_us += kSecond)
      WriteBatch(process, writer);
  }
  const Report report = Analyze({.stall_after = 5 * kSecond});
  EXPECT_THAT(Only(report).culprits, IsEmpty());
  EXPECT_THAT(Only(report).summary, HasSubstr("records from rank 2 are missing"));
  EXPECT_THAT(report.limitations, Contains(HasSubstr("there are no records of rank 2:")));
  EXPECT_EQ(report.ranks_without_file, 1U);
}

TEST_F(Trace, AFaultIsNamedWithoutABystandersFile) {
  Simulate(Job(1), {.sender_traces = dir()});
  fs::remove(dir() / "2.0.lockstep");
  EXPECT_EQ(Only(Analyze()).summary, kSummary);
}

TEST_F(Trace, VictimsAreNotBlamedForARankWhoseFileIsAbsent) {
  JobPlan plan = Job(std::nullopt);
  plan.programs[2].insert(plan.programs[2].begin() + 20,
                          {.type = Op::Type::kDie, .number = SIGSEGV});
  Simulate(plan, {.sender_traces = dir()});
  fs::remove(dir() / "2.0.lockstep");
  const Finding finding = Only(Analyze());
  EXPECT_THAT(finding.culprits, IsEmpty());
  EXPECT_THAT(finding.details, Contains(HasSubstr("The cause may be rank 2")));
}

// The runs have the same job name and hosts, and none leaves its ranks' ends behind.
TEST_F(Trace, OneRunsAbortHidesNothingOfAnother) {
  for (const Micros apart : {Micros{0}, 10 * kSecond, 3600 * kSecond}) {
    const ScratchDir runs;
    std::vector<std::string> live;
    for (Rank run = 0; run < 3; ++run) {
      const fs::path folder = runs.path() / ("run " + std::to_string(run));
      live.push_back(Only(Simulate(Job(run), {.abort_on_error = true,
                                              .starts_at = run * apart,
                                              .first_pid = 100 * (run + 1),
                                              .collector_trace = folder,
                                              .sender_traces = folder})
                              .report)
                         .summary);
    }
    std::vector<std::string> replayed;
    for (const Finding& finding : Replay({runs.path()}).report.findings)
      replayed.push_back(finding.summary);
    EXPECT_EQ(replayed, live);
  }
}

TEST_F(Trace, SendersFilesOfRunsThatWereKilledWholeAreKeptApart) {
  for (Rank run = 0; run < 2; ++run) {
    Simulate(
        Job(run),
        {.starts_at = run * 60 * kSecond, .first_pid = 100 * (run + 1), .sender_traces = dir()});
  }
  const std::vector<Finding> findings = Analyze().findings;
  ASSERT_THAT(findings, SizeIs(2));
  for (Rank run = 0; run < 2; ++run) {
    EXPECT_THAT(findings[run].culprits, ElementsAre(run));
    EXPECT_EQ(findings[run].attempt, run);
  }
}

TEST_F(Trace, EachHostsOwnCollectorGivesItsPartOfOneJob) {
  const ScratchDir own;
  Simulate(Job(1), {.sender_traces = own.path()});
  for (const auto& file : fs::directory_iterator(own.path())) {
    TraceWriter writer(dir() / file.path().stem(), "collector", TraceOrigin::kCollector);
    pb::Block block;
    for (TraceReader reader = *TraceReader::Open(file); reader.Next(block);)
      writer.Write(block, true);
  }
  EXPECT_EQ(Only(Analyze()).summary, kSummary);
}

TEST(StoredTrace, IsReadWholeByEveryVersionAndArchitecture) {
  const fs::path fixtures = fs::path(__FILE__).parent_path() / "../fixtures";
  for (const char* stored :
       {"format-1/collector", "format-1/senders", "format-1", "format-2", "aarch64"}) {
    SCOPED_TRACE(stored);
    const Report report = Replay({fixtures / stored}).report;
    EXPECT_EQ(report.ranks, 3U);
    EXPECT_EQ(report.collectives, 91U);
    EXPECT_THAT(report.limitations, IsEmpty());
    const Finding finding = Only(report);
    EXPECT_EQ(finding.summary, "rank 1 skipped the all_reduce of 'roi_acc' at train.py:21");
    EXPECT_EQ(finding.sites.at(0).code.source, "dist.all_reduce(value)");
  }
}

TEST_F(Trace, ALongRunKeepsItsNewestCallsWithinTheLimit) {
  constexpr uint64_t kLimit = 600'000;
  constexpr int64_t kSteps = 200'000;
  for (Rank rank = 0; rank < 3; ++rank) {
    FakeProcess process({.rank = rank, .world_size = 3});
    TraceWriter writer(dir(), std::to_string(rank), TraceOrigin::kSender);
    writer.set_byte_limit(kLimit);
    process.Join(0, {0, 1, 2});
    process.EndJoin(0);
    for (int64_t step = 1; step <= kSteps; ++step) {
      process.now_us += kMillisecond;
      process.Finish(process.Enter({.count = rank == 1 && step == kSteps ? 2U : 1U, .step = step}));
      if (step % 50 == 0) WriteBatch(process, writer);
    }
  }
  uint64_t bytes = 0;
  for (const auto& file : fs::directory_iterator(dir())) bytes += file.file_size();
  EXPECT_LE(bytes, 3 * kLimit);
  const Report report = Replay({dir()}).report;
  EXPECT_LT(report.collectives, 3 * kSteps);
  EXPECT_EQ(Only(report).aligned.value().rows.back().call, kSteps);
  EXPECT_THAT(report.limitations, Contains(HasSubstr("the oldest records of ranks 0-2 are gone")));
}

// The checksum stops damage, but a peer can send anything that parses.
TEST(Stream, MutatedBatchesNeverBreakTheEngine) {
  std::mt19937 random(1);
  int refused = 0;
  for (int round = 0; round < 3000; ++round) {
    Engine engine({.stall_after = kSecond});
    for (Rank rank = 0; rank < 3; ++rank) {
      FakeProcess process({.rank = rank, .world_size = 3, .nccl = round % 2 == 0});
      process.Join(0, {0, 1, 2});
      process.EndJoin(0);
      for (const Op& op : Logging({"a", "b", "a"})) process.Block(process.Enter(op));
      process.Enter(
          {.operation = rank == 0 ? "send" : "recv", .peer = rank == 0 ? 1U : 0U, .step = 1});
      process.now_us = 5 * kSecond;
      if (random() % 4 == 0) process.Exit(0);
      std::string bytes = process.Take().bytes;
      for (uint32_t changes = random() % 3; changes > 0; --changes)
        bytes[random() % bytes.size()] = static_cast<char>(random() % 8);
      try {
        if (engine.Ingest(bytes).outcome != Engine::Receipt::Outcome::kRead) ++refused;
      } catch (const InputError&) {
        ++refused;
      }
    }
    engine.Check();
    engine.SetTime(2 * kSecond);
    engine.Conclude();
    ASSERT_THAT(TextReport(engine.MakeReport()), ::testing::StartsWith("lockstep: "));
  }
  EXPECT_GT(refused, 0);
}

}  // namespace
}  // namespace lockstep::testing
