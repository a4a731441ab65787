#pragma once

#include <sys/types.h>

#include <atomic>
#include <chrono>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "collector/session/check_observer.h"

namespace lockstep {

struct HookLimits {
  size_t running = 4;
  size_t queued = 64;
  std::chrono::seconds run_time{60};
  std::chrono::milliseconds wait_at_exit{10'000};
};

// Runs the --exec command once for each warning and each error.
class Hooks : public CheckObserver {
 public:
  // `earlier_ids` is added to each id, as it is in findings.jsonl.
  explicit Hooks(std::string command, HookLimits limits = {},
                 std::shared_ptr<const std::atomic<uint32_t>> earlier_ids = nullptr)
      : command_(std::move(command)), limits_(limits), earlier_ids_(std::move(earlier_ids)) {}
  // Waits a while for hooks, since a scheduler ends all that a job leaves behind.
  ~Hooks() override;

  void OnCheck(LiveCollector& collector, const std::vector<Finding>& changes) override {
    Update(changes, collector.now());
  }
  void Update(const std::vector<Finding>& changes, Micros now);

 private:
  void Enqueue(const Finding& finding);
  void StartDue(Micros now);

  const std::string command_;
  const HookLimits limits_;
  const std::shared_ptr<const std::atomic<uint32_t>> earlier_ids_;
  std::vector<Finding> queue_;  // Errors first. Each is its newest revision.
  std::map<uint32_t, Severity> told_;
  std::vector<pid_t> running_;
  size_t dropped_ = 0;
};

}  // namespace lockstep
