#include "interpose/sites/job_title.h"

#include <gtest/gtest.h>

#include <algorithm>

namespace lockstep {
namespace {

std::string ScriptOfCommand(std::string words) {
  std::ranges::replace(words, '|', '\0');
  return ScriptIn(words + '\0');
}

TEST(JobTitle, IsTheScriptThatPythonRuns) {
  EXPECT_EQ(ScriptOfCommand("/my env/bin/python3.11|-u|src/train.py|--lr|3"), "train.py");
  EXPECT_EQ(ScriptOfCommand("python|-W|ignore|-Xdev|my run.py|-m|x"), "my run.py");
  EXPECT_EQ(ScriptOfCommand("python|-um|trainer.main|config.py"), "trainer.main");
  EXPECT_EQ(ScriptOfCommand("python|-mtrainer"), "trainer");
  EXPECT_EQ(ScriptOfCommand("./all_reduce_perf|-b|8"), "all_reduce_perf");
}

TEST(JobTitle, HoldsNoCodeOrArgument) {
  EXPECT_EQ(ScriptOfCommand("python|-c|login('secret')"), "python");
  EXPECT_EQ(ScriptOfCommand("python|-|secret"), "python");
  EXPECT_EQ(ScriptOfCommand("worker --token a/secret|||"), "worker");
  EXPECT_EQ(ScriptOfCommand("python|-c|from multiprocessing.spawn import spawn_main"), "");
  EXPECT_EQ(ScriptIn(""), "");
}

}  // namespace
}  // namespace lockstep
