// The parts that take bytes and give values.
#include <gtest/gtest.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>
#include <random>

#include "interpose/sites/line_table.h"
#include "interpose/sites/loop_scan.h"
#include "interpose/sites/python_runtime.h"
#include "interpose/sites/source_paths.h"
#include "interpose/sites/source_reader.h"
#include "interpose/sites/utf8.h"

namespace lockstep {
namespace {

TEST(PythonVersions, OnlyKnownReleasesHaveALayout) {
  EXPECT_EQ(LayoutFor("3.9.18 (main, Jan 1 2024)")->minor, 9);
  EXPECT_EQ(LayoutFor("3.14.0+ | packaged by conda-forge")->minor, 14);
  for (const char* version : {"3.8.18 (default)", "3.1.4", "3.99.0", "3.14.0b1 (main)", ""}) {
    EXPECT_EQ(LayoutFor(version), nullptr) << version;
  }
}

// The sampler may copy a code object as it is freed.
TEST(Bytecode, GarbageGivesOnlyLoopsBeforeThePosition) {
  std::mt19937 random(1);
  const auto garbage = [&random] {
    std::string bytes(random() % 300, '\0');
    for (char& byte : bytes) byte = static_cast<char>(random());
    return bytes;
  };
  for (int round = 0; round < 6000; ++round) {
    const PythonLayout& layout = *LayoutFor("3." + std::to_string(9 + round % 6) + ".0");
    const int unit = random() % 200;
    LineAt(layout.minor, garbage(), 1, unit);
    for (const Loop& loop : EnclosingLoops(layout, garbage(), garbage(), unit)) {
      EXPECT_LT(loop.unit, unit + 8);  // Its argument's prefixes may begin before `unit`.
    }
  }
}

TEST(Utf8, MalformedTextIsMendedAndCutBetweenCharacters) {
  EXPECT_EQ(ValidUtf8("aé損🙂"), "aé損🙂");
  EXPECT_EQ(ValidUtf8("aé損🙂", 5), "aé");
  EXPECT_EQ(ValidUtf8("caf\xe9 \x80 \xed\xa0\x80 \xff\xe6\x90"), "caf� � � ��");
}

TEST(SourcePaths, InstalledPackagesAreNotTheStandardLibrary) {
  EXPECT_FALSE(IsUserFile("/usr/lib/python3.11/threading.py", 11));
  EXPECT_FALSE(IsUserFile("<frozen runpy>", 11));
  EXPECT_TRUE(IsUserFile("/env/lib/python3.11/site-packages/lightning/loop.py", 11));
  EXPECT_TRUE(IsUserFile("/usr/local/lib/python3.11/dist-packages/timm/train.py", 11));
  EXPECT_TRUE(IsUserFile("/home/me/python3.11/train.py", 11));
  EXPECT_TRUE(IsUserFile("<string>", 11));
}

TEST(SourceReader, GivesTrimmedLinesOfRegularFiles) {
  const std::string path = testing::TempDir() + "source" + std::to_string(getpid());
  std::ofstream(path) << "\xef\xbb\xbfone\r\n\t two \r\n\n" << std::string(50000, 'x') << "\nlast";
  SourceReader reader;
  EXPECT_EQ(reader.Line(path, 1), "one");
  EXPECT_EQ(reader.Line(path, 2), "two");
  EXPECT_EQ(reader.Line(path, 3), "");
  EXPECT_EQ(reader.Line(path, 4), std::string(SourceReader::kMaxLineBytes, 'x'));
  EXPECT_EQ(reader.Line(path, 5), "last");
  EXPECT_EQ(reader.Line(path, 6), "");

  std::filesystem::remove(path);
  ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
  EXPECT_EQ(reader.Line(path, 2), "two");
  EXPECT_EQ(reader.Line(path, 7), "");
  std::filesystem::remove(path);
}

}  // namespace
}  // namespace lockstep
