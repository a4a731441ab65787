#pragma once

#include <optional>
#include <set>
#include <string>

#include "collector/sources/live.h"
#include "viewer/live/announcer.h"
#include "viewer/live/attachment.h"
#include "viewer/live/commands.h"

namespace lockstep {

// What `run` and `collect` share: a collector whose findings are announced and acted on.
class LiveSession {
 public:
  LiveSession(const std::string& address, const SessionOptions& options);

  LiveCollector& collector() { return collector_; }
  // Takes one turn. True, once, when the job is to be aborted.
  bool Step(int wake_descriptor);
  // Prints the closing lines.
  Report Conclude();

 private:
  void Publish(const std::vector<Finding>& changes);
  bool IsTimeToAbort();

  const bool abort_on_fault_;
  LiveCollector collector_;
  Announcer announcer_;
  std::vector<std::unique_ptr<Attachment>> attachments_;
  std::set<uint32_t> open_errors_;
  std::set<uint32_t> awaiting_members_;
  std::optional<Micros> fault_at_;
  std::optional<Micros> stacks_asked_at_;
  bool aborted_ = false;
};

// Makes the folder. If it cannot, says so and gives none: a job must run all the same.
std::optional<std::filesystem::path> PrepareTraceDir(const std::filesystem::path& directory);

}  // namespace lockstep
