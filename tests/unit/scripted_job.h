#pragma once

#include <deque>

#include "collector/engine/engine.h"
#include "tests/support/fake_process.h"
#include "tests/unit/scenario.h"

namespace lockstep::testing {

// For what the simulator's programs cannot say: each test writes every process's records itself.
class ScriptedJob : public ::testing::Test {
 protected:
  FakeProcess& Start(FakeProcess::Options options) {
    options.started_unix_us = now_;
    started_.push_back(now_);
    return processes_.emplace_back(std::move(options));
  }

  // Ranks that have joined their world.
  std::vector<FakeProcess*> StartWorld(Rank size, FakeProcess::Options options = {}) {
    std::vector<FakeProcess*> ranks;
    options.world_size = size;
    for (options.rank = 0; options.rank < size; ++options.rank) {
      ranks.push_back(&Start(options));
      ranks.back()->Join(0, World(size));
      ranks.back()->EndJoin(0);
    }
    return ranks;
  }

  static Ranks World(Rank size) { return JobPlan(size).groups[0]; }

  // Lets time pass, with every process but `silent` reporting.
  Report After(Micros duration, const FakeProcess* silent = nullptr) {
    for (const Micros end = now_ + duration; now_ < end;) {
      now_ += 50 * kMillisecond;
      engine_.SetTime(now_);
      for (size_t i = 0; i < processes_.size(); ++i) {
        processes_[i].now_us = now_ - started_[i];
        // A sender that is cut off goes on, and sends it all later.
        unsent_[i].push_back(processes_[i].Take().bytes);
        if (&processes_[i] == silent) continue;
        for (const std::string& batch : std::exchange(unsent_[i], {})) engine_.Ingest(batch);
      }
      for (const Finding& change : engine_.Check())
        worst_said_ = std::min(worst_said_, change.severity);
    }
    return engine_.MakeReport();
  }

  Engine engine_{{.stall_after = 15 * kSecond}};
  Severity worst_said_ = Severity::kNote;

 private:
  Micros now_ = 1000 * kSecond;
  std::deque<FakeProcess> processes_;
  std::vector<Micros> started_;
  std::map<size_t, std::vector<std::string>> unsent_;
};

}  // namespace lockstep::testing
