#include "interpose/runtime/origin.h"

#include <mutex>
#include <optional>
#include <vector>

#include "interpose/runtime/group.h"
#include "interpose/runtime/thread.h"

namespace lockstep {
namespace {

struct Backward {
  Origin origin;
  uint64_t first_call = 0;
};

struct RunningBackwards {
  std::mutex mutex;
  std::vector<Backward> passes;  // Oldest first.
};

LOCKSTEP_THREAD_LOCAL uint64_t own_first_call = 0;  // Set while this thread is in backward().
LOCKSTEP_THREAD_LOCAL int helper_depth = 0;

// The engine does not say whose task a helper runs, so of concurrent passes the newest is taken.
std::optional<Backward> ServedBackward(Session& session) {
  if (own_first_call != 0 || helper_depth == 0) return std::nullopt;
  auto& running = ProcessLocal<RunningBackwards>(session);
  const std::lock_guard lock(running.mutex);
  if (running.passes.empty()) return std::nullopt;
  return running.passes.back();
}

}  // namespace

[[gnu::hot, gnu::flatten]] Origin CaptureOrigin(Session& session) {
  const CapturedSite site = CaptureSite();
  if (const auto served = ServedBackward(session)) {
    // The job's own backward function or hook says more than the line that started the pass.
    return {site.has_user_frame ? site : served->origin.site, served->origin.thread, true};
  }
  return {site, Thread::Current(session).number(), own_first_call != 0};
}

[[gnu::hot, gnu::flatten]] uint32_t ActingThread(Session& session) {
  const auto served = ServedBackward(session);
  return served ? served->origin.thread : Thread::Current(session).number();
}

uint64_t FirstCallOfBackward(Session& session) {
  const auto served = ServedBackward(session);
  return served ? served->first_call : own_first_call;
}

BackwardScope::BackwardScope(Session* session) {
  if (session == nullptr || own_first_call != 0 || helper_depth > 0 || !HasGroups(*session)) return;
  session_ = session;
  own_first_call = session->shared().calls + 1;
  const Backward backward{CaptureOrigin(*session), own_first_call};
  session->events().Write(BackwardStarted{backward.origin.site});
  auto& running = ProcessLocal<RunningBackwards>(*session);
  const std::lock_guard lock(running.mutex);
  running.passes.push_back(backward);
}

BackwardScope::~BackwardScope() {
  if (session_ == nullptr) return;
  own_first_call = 0;
  const uint32_t thread = Thread::Current(*session_).number();
  auto& running = ProcessLocal<RunningBackwards>(*session_);
  const std::lock_guard lock(running.mutex);
  std::erase_if(running.passes, [&](const Backward& pass) { return pass.origin.thread == thread; });
}

[[gnu::hot]] HelperScope::HelperScope() { ++helper_depth; }

[[gnu::hot]] HelperScope::~HelperScope() { --helper_depth; }

}  // namespace lockstep
