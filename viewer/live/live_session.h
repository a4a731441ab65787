#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "collector/sources/live.h"
#include "viewer/live/abort_watch.h"
#include "viewer/live/announcer.h"
#include "viewer/live/attachment.h"
#include "viewer/live/commands.h"

namespace lockstep {

// What `run` and `collect` share: a collector whose findings are announced and acted on.
class LiveSession {
 public:
  // Throws InputError if it cannot listen.
  LiveSession(const std::vector<Endpoint>& endpoints, const SessionOptions& options);

  LiveCollector& collector() { return collector_; }
  // Takes one turn. True when it has decided to abort a job, and no other job has ranks that report
  // here without a relay. The job's senders are told at the start of the next turn.
  bool Step(int wake_descriptor);
  // Prints the closing lines.
  Report Conclude();
  bool has_aborted() const { return has_aborted_; }

 private:
  std::vector<Finding> Poll(int wake_descriptor);
  void Publish(const std::vector<Finding>& changes);
  void EndJobs();

  const bool may_abort_;
  LiveCollector collector_;
  const std::optional<std::filesystem::path> trace_dir_;
  Announcer announcer_;
  std::vector<std::unique_ptr<Attachment>> attachments_;
  AbortWatch abort_watch_;
  std::vector<uint32_t> to_end_;
  std::vector<Finding> unjudged_;
  bool has_aborted_ = false;
};

}  // namespace lockstep
