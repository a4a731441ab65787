#include "viewer/operators/hooks.h"

#include <gtest/gtest.h>

#include <fstream>
#include <sstream>
#include <thread>

#include "tests/support/scratch_dir.h"

namespace lockstep::testing {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;

class HooksTest : public ::testing::Test {
 protected:
  // Appends each finding's summary to a file, and then runs `rest`.
  std::string Recording(const std::string& rest = "") const {
    return "cd " + dir_.path().string() + "; grep -o 'said-[a-z]*' >>told; " + rest;
  }

  std::string Told() const {
    std::ostringstream text;
    text << std::ifstream(dir_.path() / "told").rdbuf();
    return text.str();
  }

  static Finding Said(uint32_t id, Severity severity, const std::string& word) {
    return {.severity = severity, .summary = "said-" + word, .id = id};
  }

  ScratchDir dir_;
};

TEST_F(HooksTest, RunsOncePerFindingAndAgainWhenItGetsMoreSevere) {
  {
    Hooks hooks(Recording(), {.running = 1});
    hooks.Update({Said(1, Severity::kNote, "note")}, 0);
    hooks.Update({Said(1, Severity::kWarning, "warning")}, 0);
    hooks.Update({Said(1, Severity::kWarning, "revised")}, 0);
    hooks.Update({Said(1, Severity::kError, "error")}, 0);
  }
  EXPECT_EQ(Told(), "said-warning\nsaid-error\n");
}

TEST_F(HooksTest, WaitsForTheBlameToSettleButNotForEver) {
  std::vector<Finding> findings{Said(1, Severity::kError, "early"),
                                Said(2, Severity::kError, "refuted")};
  findings[0].awaits_members = findings[1].awaits_members = true;
  {
    Hooks hooks(Recording());
    hooks.Update(findings, 0);
    findings[0].summary = "said-settled";
    findings[1].withdrawn = true;
    hooks.Update(findings, 2 * kSecond);
    findings[0].summary = "said-late";
    hooks.Update(findings, 3 * kSecond);
  }
  EXPECT_EQ(Told(), "said-settled\n");
}

TEST_F(HooksTest, EndsAHangingHookAndKeepsErrorsWhenTheQueueIsFull) {
  ::testing::internal::CaptureStderr();
  {
    Hooks hooks(Recording("[ -e once ] || { touch once; sleep 600; }"),
                {.running = 1, .queued = 1, .run_time = seconds(1)});
    hooks.Update({Said(1, Severity::kWarning, "hangs")}, 0);
    hooks.Update({Said(2, Severity::kWarning, "dropped"), Said(3, Severity::kError, "kept")}, 0);
  }
  const std::string said = ::testing::internal::GetCapturedStderr();
  EXPECT_EQ(Told(), "said-hangs\nsaid-kept\n");
  EXPECT_NE(said.find("was ended after 1 s"), said.npos) << said;
  EXPECT_NE(said.find("too slow to be run for 1 finding"), said.npos) << said;
}

TEST_F(HooksTest, LeavesASlowHookRunningAtExit) {
  Finding large = Said(1, Severity::kError, "large");
  large.advice.assign(1 << 20, 'x');  // More than a pipe holds.
  const std::string go = (dir_.path() / "go").string();
  Hooks("until [ -e " + go + " ]; do sleep 0.02; done; " + Recording(),
        {.wait_at_exit = milliseconds(1)})
      .Update({large}, 0);
  std::ofstream{go};
  for (int i = 0; i < 3000 && Told().empty(); ++i) std::this_thread::sleep_for(milliseconds(10));
  EXPECT_EQ(Told(), "said-large\n");
}

}  // namespace
}  // namespace lockstep::testing
