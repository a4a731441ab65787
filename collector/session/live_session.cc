#include "collector/session/live_session.h"

#include <fmt/core.h>

#include <future>
#include <thread>

#include "collector/session/memory_limit.h"
#include "proto/variables.h"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::seconds kTimeToMakeFolder{1};

LiveOptions OptionsFor(const std::vector<Endpoint>& endpoints, const SessionOptions& options) {
  return {endpoints, CollectorMemoryBytes().value_or(AvailableMemoryBytes() / 4), options.settings,
          FoldAboveRanks()};
}

// If the folder can never be made, says so and gives none: a job must run all the same. A disk
// that is full or hangs may recover, and the trace's writer then makes the folder.
std::optional<fs::path> Prepare(const std::optional<fs::path>& directory, const Display& display) {
  if (!directory) return std::nullopt;
  std::packaged_task<std::error_code()> make([path = *directory] {
    std::error_code error;
    fs::create_directories(path, error);
    return error;
  });
  std::future<std::error_code> made = make.get_future();
  std::thread(std::move(make)).detach();
  if (made.wait_for(kTimeToMakeFolder) == std::future_status::timeout) return directory;
  const std::error_code error = made.get();
  for (const int passing : {0, ENOSPC, EDQUOT, EIO, ESTALE}) {
    if (error.value() == passing) return directory;
  }
  display.say(
      fmt::format("no trace will be kept: cannot make {}: {}; choose another with --trace-dir",
                  directory->string(), error.message()));
  return std::nullopt;
}

}  // namespace

LiveSession::LiveSession(const std::vector<Endpoint>& endpoints, const SessionOptions& options,
                         const Display& display)
    : display_(display),
      may_abort_(options.on_fault != OnFault::kReport),
      collector_(OptionsFor(endpoints, options), display.say),
      trace_dir_(Prepare(options.trace_dir, display)),
      observers_(display.make_observers(collector_, trace_dir_)) {
  if (trace_dir_) collector_.KeepTrace(*trace_dir_, TraceBytesPerRank());
}

std::vector<Finding> LiveSession::Poll(int wake_descriptor) {
  std::vector<Finding> changes = collector_.Poll(wake_descriptor);
  Publish(changes);
  for (const Finding& finding : changes) {
    // Ranks sample their own stacks only now and then.
    if (!finding.withdrawn && !finding.closed_at && !finding.whereabouts.empty() &&
        finding.detected_at == collector_.now()) {
      collector_.RequestStacks(collector_.engine().LiveCulprits(finding));
    }
  }
  return changes;
}

void LiveSession::Publish(const std::vector<Finding>& changes) {
  for (const auto& observer : observers_) observer->OnCheck(collector_, changes);
}

bool LiveSession::Step(int wake_descriptor) {
  EndJobs();
  std::vector<Finding> changes = Poll(wake_descriptor);
  if (!may_abort_) return false;
  changes.insert(changes.begin(), unjudged_.begin(), unjudged_.end());
  unjudged_.clear();
  to_end_ = abort_watch_.Step(collector_, changes);
  if (to_end_.empty()) return false;

  has_aborted_ = true;
  for (const uint32_t attempt : to_end_) collector_.NoteAbort(attempt);
  unjudged_ = Poll(wake_descriptor);
  const Report report = collector_.engine().MakeReport();
  for (const auto& observer : observers_) observer->OnAbort(report);
  display_.say("ending the job, as --on-fault abort asks");
  return !collector_.HasOtherLocalJob(to_end_);
}

void LiveSession::EndJobs() {
  for (const uint32_t attempt : std::exchange(to_end_, {})) collector_.EndJob(attempt);
}

Report LiveSession::Conclude() {
  EndJobs();
  Publish(collector_.Conclude());
  collector_.FinishTrace();
  Report report = collector_.engine().MakeReport();
  for (const auto& observer : observers_) observer->OnConclusion(report);
  return report;
}

}  // namespace lockstep
