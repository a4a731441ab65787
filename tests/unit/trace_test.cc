#include <fstream>
#include <iterator>
#include <random>

#include "collector/engine.h"
#include "collector/sources/replay.h"
#include "proto/trace_writer.h"
#include "tests/support/fake_process.h"
#include "tests/support/random_job.h"
#include "tests/support/scratch_dir.h"
#include "tests/unit/scenario.h"

namespace lockstep::testing {
namespace {

namespace fs = std::filesystem;

std::string ReadFile(const fs::path& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

void WriteFile(const fs::path& path, const std::string& bytes) {
  std::ofstream(path, std::ios::binary) << bytes;
}

class Trace : public ::testing::Test {
 protected:
  // One file per rank, of a job in which rank 1 may skip a key.
  void Record(bool with_fault) {
    Simulate(
        Loop(3, 40,
             [&](Rank rank, int64_t step) {
               return with_fault && rank == 1 && step == 30 ? Logging({"a"}) : Logging({"a", "b"});
             }),
        {.sender_traces = dir()});
  }
  const fs::path& dir() const { return scratch_.path(); }

  static constexpr std::string_view kSummary =
      "rank 1 skipped the all_reduce of 'b' at train.py:22";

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
  const Report report = Replay({dir()}).report;
  EXPECT_EQ(Only(report).summary, kSummary);
  EXPECT_THAT(report.limitations, IsEmpty());
}

TEST_F(Trace, NoCutOrFlippedByteMakesACorrectJobFaulty) {
  Record(false);
  const std::string whole = ReadFile(dir() / "1.0.lockstep");
  std::mt19937 random(1);
  for (int round = 0; round < 200; ++round) {
    std::string damaged = whole;
    const size_t at = sizeof(FileHeader) + random() % (whole.size() - sizeof(FileHeader));
    damaged[at] ^= 0x40;
    if (round % 2 == 0) damaged.resize(at + 1);
    WriteFile(dir() / "1.0.lockstep", damaged);
    const Report report = Replay({dir()}).report;
    EXPECT_THAT(report.findings, IsEmpty()) << "at byte " << at;
    EXPECT_THAT(report.limitations, Contains(HasSubstr("damaged or cut off")));
  }
}

TEST_F(Trace, ANewerFormatIsRefusedWithBothVersions) {
  const FileHeader header{kFileMagic, kFormatVersion + 1};
  WriteFile(dir() / "new", {reinterpret_cast<const char*>(&header), sizeof header});
  EXPECT_THAT([&] { Replay({dir()}); }, ::testing::ThrowsMessage<InputError>(HasSubstr(
                                            "format 2, and this lockstep reads up to format 1")));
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
      if (step % 50 != 0) continue;
      const EncodedBatch batch = process.Take();
      pb::Block block;
      block.set_time_us(process.now_us);
      block.add_batches(batch.bytes);
      writer.Write(block, batch.starts_chapter);
    }
  }
  uint64_t bytes = 0;
  for (const auto& file : fs::directory_iterator(dir())) bytes += file.file_size();
  EXPECT_LE(bytes, 3 * kLimit);
  const Report report = Replay({dir()}).report;
  EXPECT_LT(report.collectives, 3 * kSteps);
  EXPECT_EQ(Only(report).aligned.value().rows.back().call, kSteps);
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
