#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <atomic>
#include <fstream>

#include "collector/session/memory_limit.h"
#include "collector/sources/peers.h"
#include "proto/switches.h"
#include "proto/variables.h"
#include "proto/write_queue.h"
#include "tests/support/scratch_dir.h"
#include "viewer/live/findings_log.h"
#include "viewer/reports/text_report.h"

namespace lockstep::testing {
namespace {

std::vector<std::string> LinesOfFile(const std::filesystem::path& path) {
  std::vector<std::string> lines;
  std::ifstream file(path);
  for (std::string line; std::getline(file, line);) lines.push_back(line);
  return lines;
}

TEST(FindingsLog, AWarningThatRecursForAWeekTakesFewLinesAndEndsUpToDate) {
  const ScratchDir dir;
  FindingsLog log(dir.path(), "");
  Finding warning{.severity = Severity::kWarning, .id = 1};
  for (Micros now = 0; now < kSecond * 3600 * 24 * 7; now += 600 * kSecond) {
    for (int burst = 0; burst < 10; ++burst, ++warning.count) log.Update({warning}, now);
  }
  warning.summary = "the last word";
  log.Update({warning}, 0);
  log.OnConclusion({});
  const std::vector<std::string> lines = LinesOfFile(dir.path() / "findings.jsonl");
  ASSERT_THAT(lines.size(), ::testing::AllOf(::testing::Gt(100U), ::testing::Lt(200U)));
  EXPECT_THAT(lines.back(), ::testing::HasSubstr("the last word"));
}

TEST(FindingsLog, StaysWithinItsSizeAndKeepsIdsUniqueAcrossRuns) {
  const ScratchDir dir;
  for (int run = 0; run < 2; ++run) {
    FindingsLog log(dir.path(), "", 4000);
    for (uint32_t id = 1; id <= 100; ++id)
      log.Update({{.severity = Severity::kError, .id = id}}, 0);
    log.OnConclusion({});
  }
  for (const char* name : {"findings.jsonl", "findings.old.jsonl"})
    EXPECT_LT(std::filesystem::file_size(dir.path() / name), 5000U);
  EXPECT_THAT(LinesOfFile(dir.path() / "findings.jsonl").back(),
              ::testing::HasSubstr("\"id\":200,"));
}

TEST(WriteQueue, RetriesInOrderAndIsBounded) {
  const auto is_full = std::make_shared<std::atomic<bool>>(true);
  const auto written = std::make_shared<std::string>();
  WriteQueue queue(2);
  for (const char letter : {'a', 'b'}) {
    ASSERT_TRUE(queue.HasRoomFor(1));
    queue.Add(1, [=] {
      if (*is_full && letter == 'a') throw std::runtime_error("no space");
      *written += letter;
    });
  }
  EXPECT_FALSE(queue.HasRoomFor(1));
  EXPECT_FALSE(queue.Flush(std::chrono::minutes(1)));
  EXPECT_EQ(queue.Trouble(), "no space");
  *is_full = false;
  ASSERT_TRUE(queue.Flush(std::chrono::minutes(1)));
  EXPECT_EQ(*written, "ab");
  EXPECT_EQ(queue.Trouble(), "");
}

TEST(Peers, ForgetsEndedProcessesSoonAndSilentOnesLate) {
  constexpr Micros kOneHour = 3600 * kSecond;
  Peers peers;
  peers.HeardFrom(1, {"route"}, 0).has_ended = true;
  peers.HeardFrom(2, {"route"}, 0);
  peers.Prune(kOneHour);
  EXPECT_THAT(peers.ProcessesBehind("route"), ::testing::ElementsAre(2));
  peers.HeardFrom(3, {"route"}, 24 * kOneHour);
  peers.Prune(25 * kOneHour);
  EXPECT_THAT(peers.ProcessesBehind("route"), ::testing::ElementsAre(3));
}

TEST(MemoryLimit, IsTheTightestOfTheCgroupAndThoseAboveIt) {
  const ScratchDir dir;
  const auto write = [&](const char* name, const char* text) {
    std::filesystem::create_directories((dir.path() / name).parent_path());
    std::ofstream(dir.path() / name) << text;
  };
  write("job/step/memory.max", "max\n");
  write("job/memory.max", "5000\n");
  write("memory/memory.limit_in_bytes", "7000\n");
  write("v2", "0::/job/step\n");
  write("v1", "5:cpu,cpuacct:/job\n4:memory:/of/the/host\n");
  EXPECT_EQ(AvailableMemoryBytes(dir.path() / "v2", dir.path()), 5000U);
  EXPECT_EQ(AvailableMemoryBytes(dir.path() / "v1", dir.path()), 7000U);
  EXPECT_GT(AvailableMemoryBytes(dir.path() / "absent", dir.path()), 1'000'000U);
}

TEST(Variables, TakeWhatPeopleTypeAndNothingElse) {
  EXPECT_EQ(ParseBytes("64"), 64'000'000U);
  EXPECT_EQ(ParseBytes("4G"), 4'000'000'000U);
  EXPECT_EQ(ParseBytes("1.5 gb"), 1'500'000'000U);
  EXPECT_EQ(ParseBytes("2GiB"), uint64_t{2} << 30);
  for (const char* bad : {"", "0", "-1", "4X", "G", "nan", "1,5"})
    EXPECT_FALSE(ParseBytes(bad)) << bad;
  EXPECT_EQ(ParseDuration("0"), std::chrono::seconds(0));
  EXPECT_EQ(ParseDuration("2m"), std::chrono::seconds(120));
  for (const char* bad : {"", "15", "s", "-1s", "infs"}) EXPECT_FALSE(ParseDuration(bad)) << bad;
  for (const char* on : {"1", "true", "ON", "Yes"}) EXPECT_EQ(ParseSwitch(on), true) << on;
  for (const char* off : {"0", "False", "off", "no"}) EXPECT_EQ(ParseSwitch(off), false) << off;
  EXPECT_EQ(ParseSwitch("2"), std::nullopt);
}

TEST(Printable, DirectionMarksCannotReorderALine) {
  EXPECT_EQ(Printable("a\u202eb\u202c\u2067c\u2069\u200f\u061c\u2028"),
            R"(a\u202eb\u202c\u2067c\u2069\u200f\u061c\u2028)");
  EXPECT_EQ(Printable("\u2026 \u05d0 \xe2\x80"), "\u2026 \u05d0 \xe2\x80");
}

}  // namespace
}  // namespace lockstep::testing
