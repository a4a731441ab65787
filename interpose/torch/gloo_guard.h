// --guard for Gloo. A call is stated when it is queued, and held on the worker that would carry it
// out, so the job's own threads never wait for the guard. A refused work fails like any other.
#pragma once

#include <memory>
#include <span>

#include "interpose/guard/member.h"

namespace lockstep {

struct GuardedCall {
  std::shared_ptr<GuardedMember> member;
  std::shared_ptr<Ticket> ticket;  // Null if the call is not guarded.
  uint64_t patience_ns = 0;        // 0 for a call that can finish without some member.
};

void GuardGlooGroup(const Group& group, const void* backend, std::shared_ptr<GuardedMember> member);
void ReleaseGlooGroup(Session& session, const void* backend);

GuardedCall StateGlooCall(Session& session, const void* backend, const Call& call,
                          std::span<const uint64_t> exchange);
// For every work that is queued.
void GuardWork(const void* work, const GuardedCall& call);

// False if the guard has failed the work, which is then neither to be run nor to be finished.
bool HoldWork(const void* work);
bool MayFinishWork(const void* work);

// A barrier waits for whichever earlier works a worker still has, and would fail with them on some
// members only.
bool IsStoppedWorkBeforeBarrier(const void* work);

}  // namespace lockstep
