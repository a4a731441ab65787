#pragma once

#include <cstdio>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "collector/session/check_observer.h"

namespace lockstep {

// Appends every revision of a finding to findings.jsonl, and prints those that a person needs.
class Announcer : public CheckObserver {
 public:
  explicit Announcer(const std::optional<std::filesystem::path>& trace_dir);

  void OnCheck(LiveCollector& collector, const std::vector<Finding>& changes) override;
  // Prints the errors again whose stacks arrived after they were printed.
  void OnAbort(const Report& report) override;
  void OnConclusion(const Report& report) override;

 private:
  void Print(const Finding& finding, bool brings_error);

  // Kept open, which tells a console that the folder is live. The job would inherit an ofstream.
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> log_{nullptr, std::fclose};
  std::map<uint32_t, Finding> printed_;
};

}  // namespace lockstep
