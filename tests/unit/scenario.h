#pragma once

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>
#include <ostream>

#include "tests/support/simulation.h"
#include "viewer/reports/text_report.h"

namespace lockstep {

inline void PrintTo(const Finding& finding, std::ostream* out) {
  *out << Headline(finding) << Body(finding);
}
inline void PrintTo(Kind kind, std::ostream* out) { *out << NameOf(kind); }
inline void PrintTo(Severity severity, std::ostream* out) { *out << NameOf(severity); }

namespace testing {

using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::SizeIs;

// A job whose ranks run `steps` steps of a loop at line 10, each given by `body`.
inline JobPlan Loop(Rank ranks, int64_t steps, const std::function<Program(Rank, int64_t)>& body) {
  JobPlan plan(ranks);
  for (Rank rank = 0; rank < ranks; ++rank) {
    for (int64_t step = 0; step < steps; ++step) {
      for (Op op : body(rank, step)) {
        op.step = step;
        op.loops.insert(op.loops.begin(), 10);
        plan.programs[rank].push_back(std::move(op));
      }
    }
  }
  return plan;
}

inline Op Gradients() { return {.line = 12, .count = 1000, .in_backward = true}; }

// The gradients, then one scalar per key.
inline Program Logging(const std::vector<std::string>& keys) {
  Program program{Gradients()};
  for (const std::string& key : keys) program.push_back({.line = 22, .key = key, .loops = {20}});
  return program;
}

// The report's one finding. It fails the test, and gives an empty one, if there are more or none.
inline Finding Only(const Report& report) {
  EXPECT_THAT(report.findings, SizeIs(1));
  return report.findings.size() == 1 ? report.findings.front() : Finding{};
}

// Runs each test with Gloo's blocking calls and with NCCL's hosts that run ahead.
class OnBothBackends : public ::testing::TestWithParam<bool> {
 protected:
  static Report Diagnose(const JobPlan& plan, SimulationOptions options = {}) {
    options.nccl = GetParam();
    return Simulate(plan, options).report;
  }
};

inline std::string NameBackend(const ::testing::TestParamInfo<bool>& info) {
  return info.param ? "Nccl" : "Gloo";
}

}  // namespace testing
}  // namespace lockstep
