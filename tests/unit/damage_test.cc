// LOCKSTEP_TEST_DAMAGES sets how many traces each seeded test damages.
#include <cstdlib>
#include <random>

#include "collector/model/call_observer.h"
#include "collector/sources/replay.h"
#include "tests/support/files.h"
#include "tests/support/random_job.h"
#include "tests/support/scratch_dir.h"
#include "tests/unit/scenario.h"

namespace lockstep::testing {
namespace {

namespace fs = std::filesystem;

const char* const kSetting = std::getenv("LOCKSTEP_TEST_DAMAGES");
const uint64_t kSeeds = kSetting == nullptr ? 150 : std::strtoull(kSetting, nullptr, 10);
const Settings kSettings{.stall_after = 3 * kSecond};

// Records a job in its collector's file or in its senders', and damages those.
class Victim {
 public:
  explicit Victim(uint64_t seed) : seed_(seed), random_(seed) {}

  Report Record(const JobPlan& plan, bool nccl) {
    SimulationOptions options{.nccl = nccl,
                              .seed = seed_,
                              .duration = 60 * kSecond,
                              .settings = kSettings,
                              .settle_after_error = 3 * kSecond};
    (is_collectors() ? options.collector_trace : options.sender_traces) = dir_.path();
    return Simulate(plan, options).report;
  }

  // Flips bytes or zeroes ranges of up to `longest` bytes, within the first `share` of some files.
  void Damage(double share, size_t longest, bool may_cut) {
    std::vector<fs::path> files{fs::directory_iterator(dir_.path()), {}};
    std::ranges::sort(files);
    for (uint64_t times = 1 + random_() % 3; times > 0; --times) {
      const fs::path& file = files[random_() % files.size()];
      std::string bytes = ReadFile(file);
      const auto end = static_cast<size_t>(static_cast<double>(bytes.size()) * share);
      // The header and the first definitions are few bytes, and matter most.
      const size_t at = random_() % (random_() % 3 == 0 ? std::min<size_t>(end, 600) : end);
      const uint64_t how = random_() % (may_cut ? 3 : 2);
      if (how == 0) bytes[at] = static_cast<char>(bytes[at] ^ (1 << random_() % 8));
      if (how == 1) std::fill_n(&bytes[at], std::min(1 + random_() % longest, end - at), 0);
      if (how == 2) bytes.resize(at + sizeof(FileHeader));
      WriteFile(file, bytes);
      told_ += file.filename().string() + " " + std::array{"flipped", "zeroed", "cut"}[how] +
               " at " + std::to_string(at) + "; ";
    }
  }

  // A collector's own settings have to outlive the damage.
  Report Analyze() {
    Report report;
    try {
      report = Replay({dir_.path()}, is_collectors() ? Settings{} : kSettings).report;
    } catch (const InputError& error) {
      EXPECT_THAT(error.what(), HasSubstr("has no readable records")) << told_;
    }
    told_ += "seed " + std::to_string(seed_) + "\n" + TextReport(report);
    return report;
  }
  const std::string& story() const { return told_; }

 private:
  bool is_collectors() const { return seed_ % 2 == 0; }

  const uint64_t seed_;
  std::mt19937_64 random_;
  ScratchDir dir_;
  std::string told_;
};

TEST(Damage, NeverMakesACorrectJobFaulty) {
  for (uint64_t seed = 0; seed < kSeeds; ++seed) {
    const RandomJob job = MakeRandomJob(seed, false);
    Victim victim(seed);
    victim.Record(job.plan, job.nccl);
    victim.Damage(1, 4096, true);
    for (const Finding& finding : victim.Analyze().findings)
      EXPECT_EQ(finding.severity, Severity::kNote) << victim.story();
  }
}

TEST(Damage, NeverMovesTheBlameToOtherRanks) {
  for (uint64_t seed = 0; seed < kSeeds; ++seed) {
    const RandomJob job = MakeRandomJob(seed, true);
    Victim victim(seed);
    victim.Record(job.plan, job.nccl);
    victim.Damage(1, 4096, true);
    for (const Finding& finding : victim.Analyze().findings) {
      if (finding.severity != Severity::kError || finding.culprits.empty()) continue;
      EXPECT_THAT(finding.culprits, Contains(job.culprit)) << job.description << "\n"
                                                           << victim.story();
    }
  }
}

TEST(Damage, LeavesALaterFaultToBeNamed) {
  constexpr int64_t kFaultyStep = 500;
  for (uint64_t seed = 0; seed < kSeeds / 3; ++seed) {
    const Rank culprit = seed % 3;
    const JobPlan plan = Loop(3, kFaultyStep + 3, [&](Rank rank, int64_t step) {
      Program program = Logging({"a", "b"});
      if (rank != culprit || step != kFaultyStep) return program;
      const uint64_t fault = seed / 4 % 4;
      if (fault == 0) program.pop_back();
      if (fault == 1) program.back().count = 2;
      if (fault == 2) program.back() = {.type = Op::Type::kExit};
      if (fault == 3) program.back() = {.type = Op::Type::kSleep, .duration = 3600 * kSecond};
      return program;
    });
    Victim victim(seed);
    const Finding live = Only(victim.Record(plan, seed / 2 % 2 == 0));
    victim.Damage(0.7, 1024, false);
    const Report report = victim.Analyze();
    ASSERT_THAT(report.findings, SizeIs(1)) << victim.story();
    EXPECT_EQ(report.findings[0].kind, live.kind) << victim.story();
    EXPECT_THAT(report.findings[0].culprits, ElementsAre(culprit)) << victim.story();
  }
}

class CallList : public CallObserver {
 public:
  // The group, position, time, count and step.
  using Entry = std::tuple<std::string, uint64_t, Micros, uint64_t, int64_t>;

  void OnEnter(const Sequence& sequence, uint64_t position, const EnteredCall& entered) override {
    calls.emplace_back(sequence.channel->group->name, position, entered.time_us,
                       *entered.call.spec->signature.count, entered.call.counters[0]);
  }
  void OnFinish(const Process&, uint64_t, Micros) override {}

  std::vector<Entry> calls;
};

// Groups, sites and sizes keep appearing, through two chapters.
TEST(Damage, InOneBlockCostsOnlyTheCallsInIt) {
  const ScratchDir dir;
  const fs::path file = dir.path() / "0.0.lockstep";
  std::mt19937 random(1);
  FakeProcess process({});
  TraceWriter writer(dir.path(), "0", TraceOrigin::kSender);
  std::vector<std::vector<CallList::Entry>> blocks(120);
  std::vector<size_t> ends{sizeof(FileHeader)};
  std::vector<uint64_t> positions;
  int64_t step = 0;
  for (std::vector<CallList::Entry>& block : blocks) {
    if (positions.empty() || random() % 10 == 0) {
      process.Join(positions.size(), {0});
      process.EndJoin(positions.size());
      positions.push_back(0);
    }
    process.now_us += 40 * kSecond;
    for (uint32_t calls = random() % 8; calls > 0; --calls, step += random() % 2) {
      const Op op{.line = static_cast<uint32_t>(random() % ends.size() / 8),
                  .group = static_cast<uint32_t>(random() % positions.size()),
                  .count = random() % 2,
                  .step = step};
      process.Finish(process.Enter(op));
      block.emplace_back(std::to_string(op.group), positions[op.group]++, process.now_us++,
                         op.count, step);
    }
    WriteBatch(process, writer);
    ends.push_back(fs::file_size(file));
  }

  const std::string whole = ReadFile(file);
  // The file's header comes first.
  for (size_t damaged = 0; damaged < ends.size(); ++damaged) {
    std::string bytes = whole;
    const size_t start = damaged == 0 ? 0 : ends[damaged - 1];
    bytes[start + random() % (ends[damaged] - start)] ^= 0x10;
    WriteFile(file, bytes);
    std::vector<CallList::Entry> expected;
    for (size_t i = 0; i < blocks.size(); ++i) {
      if (i + 1 != damaged) expected.insert(expected.end(), blocks[i].begin(), blocks[i].end());
    }
    CallList list;
    const Report report = Replay({dir.path()}, {}, &list).report;
    ASSERT_EQ(list.calls, expected) << "block " << damaged;
    EXPECT_THAT(report.limitations, Contains(HasSubstr("0.0.lockstep is ")));
  }
}

TEST(Damage, InACollectorsFileIsMadeGoodFromTheSenders) {
  const ScratchDir dir;
  const Report live = Simulate(Loop(3, 100, [](Rank, int64_t) { return Logging({"a"}); }),
                               {.collector_trace = dir.path(), .sender_traces = dir.path()})
                          .report;
  std::string bytes = ReadFile(dir.path() / "collector.0.lockstep");
  std::fill_n(&bytes[bytes.size() / 2], 1000, 0);
  WriteFile(dir.path() / "collector.0.lockstep", bytes);
  const Report report = Replay({dir.path()}).report;
  EXPECT_EQ(report.collectives, live.collectives);
  EXPECT_THAT(report.limitations, ElementsAre(HasSubstr("collector.0.lockstep is damaged")));
}

TEST(Damage, OnTheWireIsAskedForAgain) {
  Engine engine;
  FakeProcess process({});
  process.Join(0, {0});
  std::vector<std::string> batches;
  for (int i = 0; i < 3; ++i) {
    process.Enter({});
    batches.push_back(process.Take().bytes);
  }
  using Outcome = Engine::Receipt::Outcome;
  EXPECT_EQ(engine.Ingest(batches[1]).outcome, Outcome::kOutOfTurn);
  EXPECT_EQ(engine.Ingest(batches[0]).outcome, Outcome::kRead);
  const Engine::Receipt early = engine.Ingest(batches[2]);
  EXPECT_EQ(early.outcome, Outcome::kOutOfTurn);
  EXPECT_EQ(early.next_number, 1U);
  for (const std::string& batch : batches) engine.Ingest(batch);
  EXPECT_EQ(engine.MakeReport().collectives, 3U);
  EXPECT_THAT(engine.MakeReport().limitations, IsEmpty());
}

}  // namespace
}  // namespace lockstep::testing
