#include "viewer/live/live_session.h"

#include <fmt/core.h>

#include <cstdlib>

#include "proto/format.h"
#include "viewer/live/attachments.h"
#include "viewer/reports/text_report.h"

namespace lockstep {
namespace {

constexpr Micros kLongestWaitForMembers = 2 * kSecond;
// Also lets a rank that has raised print its traceback.
constexpr Micros kWaitForStacks = 400 * kMillisecond;

uint64_t TraceBytesPerRank() {
  const char* megabytes = std::getenv("LOCKSTEP_TRACE_MB");
  const uint64_t limit = megabytes == nullptr ? 0 : std::strtoul(megabytes, nullptr, 10);
  return limit == 0 || limit > UINT32_MAX ? kDefaultTraceBytesPerRank : limit * 1'000'000;
}

void Complain(const std::string& text) { Say("lockstep: " + Printable(text) + "\n"); }

void SetMember(std::set<uint32_t>& set, uint32_t id, bool is_member) {
  if (is_member) {
    set.insert(id);
  } else {
    set.erase(id);
  }
}

}  // namespace

LiveSession::LiveSession(const std::string& address, const SessionOptions& options)
    : abort_on_fault_(options.abort_on_fault),
      collector_({Endpoint::At(address, options.insecure), options.trace_dir, TraceBytesPerRank(),
                  options.settings},
                 Complain),
      announcer_(options.trace_dir),
      attachments_(MakeAttachments(options.operators)) {
  if (options.trace_dir)
    std::ofstream(*options.trace_dir / "address") << collector_.address() << '\n';
}

void LiveSession::Publish(const std::vector<Finding>& changes) {
  announcer_.Announce(changes);
  for (const auto& attachment : attachments_) attachment->OnCheck(collector_, changes);
}

bool LiveSession::Step(int wake_descriptor) {
  const std::vector<Finding> changes = collector_.Poll(wake_descriptor);
  Publish(changes);
  for (const Finding& finding : changes) {
    const bool is_open = !finding.withdrawn && !finding.closed_at;
    const bool is_error = is_open && finding.severity == Severity::kError;
    // Ranks sample their own stacks only now and then.
    if (is_open && !finding.whereabouts.empty() && finding.detected_at == collector_.now()) {
      collector_.RequestStacks(collector_.engine().LiveCulprits(finding));
    }
    SetMember(open_errors_, finding.id, is_error);
    SetMember(awaiting_members_, finding.id, is_error && finding.awaits_members);
  }
  if (!abort_on_fault_ || aborted_ || !IsTimeToAbort()) return false;

  aborted_ = true;
  collector_.NoteAbort();
  collector_.Poll(wake_descriptor);
  announcer_.AddStacks(collector_.engine().MakeReport());
  Say("lockstep: ending the job, as --on-fault abort asks\n");
  return true;
}

bool LiveSession::IsTimeToAbort() {
  const Micros now = collector_.now();
  if (open_errors_.empty()) {
    fault_at_.reset();
    stacks_asked_at_.reset();
    return false;
  }
  if (!fault_at_) fault_at_ = now;
  if (!stacks_asked_at_ &&
      (awaiting_members_.empty() || now - *fault_at_ >= kLongestWaitForMembers)) {
    collector_.RequestStacks(collector_.engine().LiveProcesses());
    stacks_asked_at_ = now;
  }
  return stacks_asked_at_ && now - *stacks_asked_at_ >= kWaitForStacks;
}

Report LiveSession::Conclude() {
  Publish(collector_.Conclude());
  Report report = collector_.engine().MakeReport();
  Say(Outcome(report));
  return report;
}

std::optional<std::filesystem::path> PrepareTraceDir(const std::filesystem::path& directory) {
  std::error_code error;
  std::filesystem::create_directories(directory, error);
  if (!error) return std::filesystem::absolute(directory);
  Complain(fmt::format("no trace will be kept: cannot make {}: {}; choose another with --trace-dir",
                       directory.string(), error.message()));
  return std::nullopt;
}

}  // namespace lockstep
