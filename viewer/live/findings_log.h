#pragma once

#include <atomic>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>

#include "collector/session/check_observer.h"
#include "proto/write_queue.h"

namespace lockstep {

// Keeps findings.jsonl in a trace folder, and beside it the collector's address for a console. It
// waits for the disk only briefly, at the start and at the end.
class FindingsLog : public CheckObserver {
 public:
  // Past `max_bytes` the file becomes findings.old.jsonl, and a new one starts.
  FindingsLog(const std::filesystem::path& folder, const std::string& address,
              uint64_t max_bytes = 16'000'000);

  void OnCheck(LiveCollector& collector, const std::vector<Finding>& changes) override {
    Update(changes, collector.now());
  }
  void Update(const std::vector<Finding>& changes, Micros now);
  void OnConclusion(const Report& report) override;

  // The highest id that earlier runs left in the folder. It is added to this run's ids.
  std::shared_ptr<const std::atomic<uint32_t>> earlier_ids() const;

 private:
  class File;

  // A warning that keeps coming up is written ever less often.
  struct Pace {
    Severity severity = Severity::kNote;
    uint32_t lines = 0;
    Micros next_line_at = 0;
  };

  void Write(const Finding& finding, Micros now);
  void ComplainOfLoss();

  const std::shared_ptr<File> file_;
  WriteQueue queue_;
  std::map<uint32_t, Pace> paces_;
  std::map<uint32_t, Finding> held_back_;  // The newest revision of each.
  Micros looked_at_ = 0;
  bool has_findings_ = false;
  bool has_complained_ = false;
};

}  // namespace lockstep
