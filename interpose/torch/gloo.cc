#include "interpose/torch/gloo.h"

#include "interpose/runtime/arming.h"
#include "interpose/runtime/handle_table.h"
#include "interpose/sites/calling_thread.h"
#include "interpose/torch/gloo_guard.h"
#include "interpose/torch/membership.h"

namespace lockstep {
namespace {

using GlooGroups = HandleTable<Group>;

uint64_t Address(const void* work) { return reinterpret_cast<uintptr_t>(work); }

}  // namespace

[[gnu::hot, gnu::flatten]] GlooCall::GlooCall(const void* backend, const Request& request)
    : backend_(backend), request_(request) {
  if (outermost_ != nullptr) {
    ++outermost_->depth_;
    return;
  }
  outermost_ = this;
  Session* session = CurrentSession();
  if (session == nullptr) return;
  group_ = FindGlooGroup(*session, backend);
  if (!group_) {
    session->PostLimitation(
        "The job uses a Gloo group whose members lockstep does not know, so its calls are not "
        "recorded.");
    return;
  }
  // Now, since the method may move from its arguments.
  exchange_ = Describe(*session, request, group_->membership().size, call_);
  if (request.is_transfer() || request.operation == Operation::kMonitoredBarrier) Enter(nullptr);
}

void GlooCall::Enter(const void* work) {
  Session& session = group_->session();
  call_.SetOrigin(CaptureOrigin(session));
  const uint64_t number = ReserveCalls(session);
  if (work == nullptr && !returned_) {
    waiting_.emplace(session, ThreadSlot::kInCall | number, call_.facts().thread);
  }
  call_.Enter(*group_, number, work, exchange_);
  entered_ = true;
  if (IsGuardOn() && !request_.is_transfer()) [[unlikely]] {
    guarded_ = StateGlooCall(session, backend_, call_, exchange_);
  }
}

[[gnu::hot, gnu::flatten]] void GlooCall::OnEnqueue(const void* work) {
  GlooCall* call = outermost_;
  if (call != nullptr && call->group_) call->AddWork(work);
  if (IsGuardOn()) [[unlikely]] {
    GuardWork(work, call != nullptr ? call->guarded_ : GuardedCall{});
  }
}

void GlooCall::AddWork(const void* work) {
  if (!entered_ && depth_ == 0) return Enter(work);
  if (!entered_) {
    // More works may follow, so this scope stands as one until the method returns.
    held_open_ = true;
    Enter(this);
  }
  group_->session().events().Write(WorkAdded{call_.number(), Address(work)});
}

[[gnu::hot]] void GlooCall::Returned(const void* work) {
  returned_ = true;
  if (!group_) return;
  if (request_.is_transfer()) {
    group_->session().events().Write(WorkAdded{call_.number(), Address(work)});
  } else if (request_.operation == Operation::kMonitoredBarrier) {
    call_.Settle(group_->session(), Outcome::kFinished);
  } else if (!entered_) {  // This build queues its work where no hook sees it.
    call_.facts().completion = Completion::kUnobserved;
    Enter(nullptr);
  }
}

[[gnu::hot]] GlooCall::~GlooCall() {
  if (outermost_ != this) {
    --outermost_->depth_;
    return;
  }
  outermost_ = nullptr;
  if (entered_ && !returned_) {
    call_.Settle(group_->session(), request_.is_transfer() ? Outcome::kRejected : Outcome::kFailed);
  } else if (held_open_) {
    SettleWork(this, Outcome::kFinished);
  }
}

std::shared_ptr<Group> FindGlooGroup(Session& session, const void* backend) {
  return ProcessLocal<GlooGroups>(session).Find(backend);
}

GlooConstruction::GlooConstruction(const void* backend, const Pointer* store, int rank, int size,
                                   const Pointer* options)
    : backend_(backend) {
  Session* session = ArmRank();
  if (session == nullptr || rank < 0 || size <= 0) return;
  group_ = std::make_shared<Group>(
      *session, MembershipOfBackend(*session, Backend::kGloo, store, rank, size, options));
  group_->Join();
  guard_ = GuardedMember::Join(*group_);
}

void GlooConstruction::Connected() {
  if (!group_) return;
  group_->EndJoin(false);
  ProcessLocal<GlooGroups>(group_->session()).Bind(backend_, group_);
  if (guard_) GuardGlooGroup(*group_, backend_, guard_);
}

GlooConstruction::~GlooConstruction() {
  if (group_) group_->EndJoin(true);
}

void CloseGlooGroup(const void* backend) {
  Session* session = CurrentSession();
  if (session == nullptr) return;
  if (const auto group = ProcessLocal<GlooGroups>(*session).Unbind(backend)) group->Close();
  if (IsGuardOn()) ReleaseGlooGroup(*session, backend);
}

void NoteLeaving() {
  Session* session = CurrentSession();
  if (session == nullptr || ActingThread(*session) != kMainThread) return;
  session->Post(note::Stacks{
      {{.thread = kMainThread, .main = true, .stack = CurrentStack(WithValues::kYes)}}});
}

[[gnu::hot]] void SettleWork(const void* work, Outcome outcome) {
  if (Session* session = CurrentSession()) {
    session->events().Write(WorkSettled{Address(work), NowNs(), outcome});
  }
}

[[gnu::hot]] WorkWait::WorkWait(const void* work) {
  if (Session* session = CurrentSession()) {
    waiting_.emplace(*session, ThreadSlot::kForWork | Address(work), ActingThread(*session));
  }
}

WorkWait::WorkWait() {
  Session* session = CurrentSession();
  if (const uint64_t first = session != nullptr ? FirstCallOfBackward(*session) : 0) {
    waiting_.emplace(*session, ThreadSlot::kForBackwardFrom | first, ActingThread(*session));
  }
}

}  // namespace lockstep
