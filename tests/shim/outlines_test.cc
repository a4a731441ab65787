#include "interpose/sender/outlines.h"

#include <gtest/gtest.h>

#include <random>

namespace lockstep {
namespace {

// The branches of the line that has "HERE", as "LOOP 1, CONDITION 2".
std::string BranchesIn(const std::string& source, std::vector<uint32_t> loops = {}) {
  const auto line = static_cast<uint32_t>(
      1 + std::count(source.data(), source.data() + source.find("HERE"), '\n'));
  const auto outline = OutlineOf(SplitPython(source), {"/a.py", "f", line, std::move(loops)});
  if (!outline) return "unknown";
  std::string text;
  for (const pb::Outline::Branch& branch : outline->branches()) {
    text += (text.empty() ? "" : ", ") + pb::Outline::Branch::Type_Name(branch.type()) + " " +
            std::to_string(branch.line());
    if (branch.has_only_rank()) text += " rank " + std::to_string(branch.only_rank());
    if (branch.type() == pb::Outline::Branch::KEY) text += " " + branch.names(0);
  }
  return text;
}

TEST(Outline, HasTheClausesAroundALineInItsOwnFunction) {
  EXPECT_EQ(BranchesIn(R"(if outside:
    def f():
        for x in data:
            for i in range(4):
                if a:
                    pass
                elif rank == 2:
                    with lock: HERE()
)",
                       {3, 4}),
            "LOOP 3, FIXED_LOOP 4, CONDITION 5, CONDITION 7 rank 2");
  EXPECT_EQ(BranchesIn("if rank == 0:\n  a()\nelse:\n  HERE()\n"), "CONDITION 1");
  EXPECT_EQ(BranchesIn("if __name__ == '__main__':\n  HERE()\n"), "");
}

TEST(Outline, HasTheExitsThatCanKeepALineFromRunning) {
  EXPECT_EQ(BranchesIn(R"(def f():
    if done: return
    while more():
        if bad:
            continue
        for y in inner:
            if y: break
        HERE()
        if late:
            continue
        if enough:
            break
    if after:
        return
)"),
            "CONDITION 2, LOOP 3, LOOP_EXIT 11, CONDITION 4");
}

TEST(Outline, NamesOnlyAHandlerThatSwallows) {
  EXPECT_EQ(BranchesIn("try:\n  HERE()\nexcept A:\n  pass\nexcept B:\n  raise\nfinally:\n  c()\n"),
            "HANDLER 3, UNCLEAR 5, UNCLEAR 7");
  EXPECT_EQ(BranchesIn("x = HERE() if a else None\n"), "UNCLEAR 1");
}

TEST(Outline, TakesNoStringOrCommentForCode) {
  EXPECT_EQ(BranchesIn(R"(if (a and  # else:
b["):"]):
    text = """
if c:
"""
    other = 'it\'s if' \
+ "("
    HERE("if",
1)
)"),
            "CONDITION 1");
}

TEST(Outline, HasTheOneConditionOfAKey) {
  EXPECT_EQ(BranchesIn(R"(def g():
    logs = {"always": 0}
    if a:
        logs["rare"] = 1
        logs["always"] = 1
        logs["twice"] = 1
        if b:
            logs["nested"] = 1
    logs["twice"] = 2
def f():
    for name in logs:
        HERE()
)",
                       {11}),
            "LOOP 11, KEY 3 rare");
}

TEST(Outline, IsUnknownIfTheSourceIsNotThatOfTheRunningCode) {
  EXPECT_EQ(BranchesIn("\nfor x in data:\n  HERE()\n", {1}), "unknown");
  EXPECT_FALSE(OutlineOf(PythonFiles().Of("/no/such/file.py"), {"/no/such/file.py", "f", 1}));
}

TEST(Outline, StaysWithinAnySource) {
  const std::vector<std::string> pieces{"if ", "for ", "try", "except", "else",  ":",        "\n",
                                        "\n ", "\n  ", "(",   ")",      "[",     "] = ",     "'",
                                        "\"",  "\\",   "#",   "x",      "break", "rank == 1"};
  std::mt19937 random(1);
  for (int round = 0; round < 2000; ++round) {
    std::string source;
    for (int i = 0; i < 40; ++i) source += pieces[random() % pieces.size()];
    const auto lines = static_cast<uint32_t>(1 + std::ranges::count(source, '\n'));
    const auto outline = OutlineOf(SplitPython(source), {"/a.py", "f", lines});
    for (int i = 0; outline && i < outline->branches_size(); ++i)
      ASSERT_LE(outline->branches(i).line(), lines) << source;
  }
}

}  // namespace
}  // namespace lockstep
