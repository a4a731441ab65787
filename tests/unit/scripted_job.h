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
    options.started_unix_us = options.started_monotonic_us = now_;
    started_.push_back(now_);
    has_ended_.push_back(false);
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
        if (has_ended_[i]) continue;
        processes_[i].now_us = now_ - started_[i];
        // A sender that is cut off goes on, and sends it all later.
        unsent_[i].push_back(processes_[i].Take().bytes);
        if (&processes_[i] == silent) continue;
        for (const std::string& batch : std::exchange(unsent_[i], {}))
          has_ended_[i] = engine_.Ingest(batch).has_ended;
      }
      Check();
    }
    return engine_.MakeReport();
  }

  // Lets time pass in which no process runs or reports. Their clocks go on.
  void Suspend(Micros duration) {
    const Micros began_at = now_;
    for (Micros passed = kSecond; passed < duration; passed *= 2) {
      engine_.SetTime(began_at + passed);
      Check();
    }
    now_ += duration;
  }

  Engine engine_{{.stall_after = 15 * kSecond}};
  Severity worst_said_ = Severity::kNote;
  std::vector<Finding> said_;

 private:
  void Check() {
    for (Finding& change : engine_.Check()) {
      worst_said_ = std::min(worst_said_, change.severity);
      said_.push_back(std::move(change));
    }
  }

  Micros now_ = 1000 * kSecond;
  std::deque<FakeProcess> processes_;
  std::vector<Micros> started_;
  std::vector<bool> has_ended_;
  std::map<size_t, std::vector<std::string>> unsent_;
};

}  // namespace lockstep::testing
