#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "collector/session/abort_watch.h"
#include "collector/session/display.h"
#include "collector/session/options.h"
#include "collector/sources/live.h"

namespace lockstep {

// What `run` and `collect` share: a collector whose findings are announced and acted on.
class LiveSession {
 public:
  // Throws InputError if it cannot listen.
  LiveSession(const std::vector<Endpoint>& endpoints, const SessionOptions& options,
              const Display& display);

  LiveCollector& collector() { return collector_; }
  // Takes one turn. True when it has decided to abort a job, and no other job has ranks that report
  // here without a relay. The job's senders are told at the start of the next turn.
  bool Step(int wake_descriptor);
  Report Conclude();
  bool keeps_trace() const { return trace_dir_.has_value(); }
  bool has_aborted() const { return has_aborted_; }

 private:
  std::vector<Finding> Poll(int wake_descriptor);
  void Publish(const std::vector<Finding>& changes);
  void EndJobs();

  const Display& display_;
  const bool may_abort_;
  LiveCollector collector_;
  const std::optional<std::filesystem::path> trace_dir_;
  const Display::Observers observers_;
  AbortWatch abort_watch_;
  std::vector<uint32_t> to_end_;
  std::vector<Finding> unjudged_;
  bool has_aborted_ = false;
};

}  // namespace lockstep
