#include "interpose/nccl/guarding.h"

#include <algorithm>

#include "interpose/nccl/hook.h"
#include "interpose/nccl/pending_call.h"
#include "interpose/ring/spelling.h"

namespace lockstep {
namespace {

// A launch that is still under way by then is inside NCCL, which allows for an abort.
constexpr int kMillisecondsToEnterNccl = 200;
// A revoke misses a kernel that is queued after it. A launch that takes longer waits for a peer.
constexpr int kMillisecondsToQueueKernel = 2000;

// PyTorch makes these of sends and receives.
bool IsPartOfRootedExchange(const PendingCall& pending) {
  const Operation shown = pending.call.facts().shown_as;
  return pending.is_message() && (shown == Operation::kGather || shown == Operation::kScatter);
}

// NCCL refuses it on this member alone, and the job may go on.
bool IsPlainlyInvalid(const PendingCall& pending) {
  const CallFacts& facts = pending.call.facts();
  const auto size = static_cast<int32_t>(pending.communicator->group()->membership().size);
  const bool has_root =
      facts.operation == Operation::kBroadcast || facts.operation == Operation::kReduce ||
      facts.operation == Operation::kGather || facts.operation == Operation::kScatter;
  return (has_root && (facts.root < 0 || facts.root >= size)) ||
         (facts.dtype != Dtype::kNone && SpellDtype(facts.dtype).second == 0);
}

guard::Statement StatementOf(const GuardedMember& member, const PendingCall& pending) {
  const CallFacts& facts = pending.call.facts();
  guard::Statement statement = member.Describe(pending.call, pending.details);
  if (pending.explained) {
    statement.shown_as =
        NameOf(facts.shown_as != Operation::kNone ? facts.shown_as : facts.operation, kOperations);
  }
  if (IsPartOfRootedExchange(pending)) {
    const bool is_root =
        (facts.shown_as == Operation::kGather) == (facts.channel == ChannelType::kReceive);
    statement.operation = NameOf(facts.shown_as, kOperations);
    statement.root = is_root ? pending.communicator->group()->membership().rank : facts.peer;
  }
  return statement;
}

}  // namespace

std::shared_ptr<CommunicatorGuard> CommunicatorGuard::Join(Group& group, NcclLibrary& library) {
  const auto member = GuardedMember::Join(group);
  if (!member) return nullptr;
  SetExplanation(group.session(), "");
  auto guard = std::make_shared<CommunicatorGuard>(group, library, member);
  member->OnRecall([weak = std::weak_ptr(guard)](uint64_t, const std::string& explanation) {
    if (const auto alive = weak.lock()) alive->Recall(explanation);
  });
  return guard;
}

CommunicatorGuard::CommunicatorGuard(Group& group, NcclLibrary& library,
                                     std::shared_ptr<GuardedMember> member)
    : session_(group.session()),
      library_(library),
      group_(group.id()),
      member_(std::move(member)) {}

// Unlike an abort, a revoke ends the kernels and leaves the job's handle valid. Without one, the
// job learns of an error and is left to abort.
void CommunicatorGuard::Recall(const std::string& explanation) {
  const std::lock_guard lock(closing_);
  if (is_closed_ || is_recalled_) return;
  auto* const revoke = reinterpret_cast<ncclResult_t (*)(ncclComm_t, int)>(
      library_.Find(NcclFunction::ncclCommRevoke));
  explanation_ = explanation;
  is_recalled_ = true;
  reports_error_ = revoke == nullptr || !has_framework_;
  FailDeviceWaits(session_, explanation, !has_framework_);
  session_.events().Write(GroupSettled{session_.shared().calls, NowNs(), Outcome::kFailed, group_});
  if (revoke == nullptr) return;
  AwaitLaunches(kMillisecondsToQueueKernel);
  const InsideNccl inside(library_);
  revoke(handle_, 0);
}

void CommunicatorGuard::AwaitLaunches(int most_milliseconds) const {
  const timespec pause = ToTimespec(kMillisecond);
  for (int waited = 0; launches_under_way_ > 0 && waited < most_milliseconds; ++waited)
    nanosleep(&pause, nullptr);
}

void CommunicatorGuard::AddError(ncclResult_t& state) {
  if (!reports_error_ || state != ncclSuccess) return;
  state = kGuardError;
  SetExplanation(session_, explanation_);
}

void CommunicatorGuard::Close() {
  member_->Leave();
  // A thread that was being held is about to use the handle.
  AwaitLaunches(kMillisecondsToEnterNccl);
  const std::lock_guard lock(closing_);
  is_closed_ = true;
  if (is_recalled_) StopFailingDeviceWaits(session_);
}

GuardedLaunch::GuardedLaunch(Session& session, std::span<const PendingCall> calls)
    : session_(session) {
  SetExplanation(session, "");
  const auto is_invalid = [](const PendingCall& pending) { return IsPlainlyInvalid(pending); };
  if (std::ranges::any_of(calls, is_invalid)) return;
  for (const PendingCall& pending : calls) Add(pending);
  // All before any wait, since this thread may launch for several members of one group.
  for (Part& part : parts_) State(part);
}

GuardedLaunch::~GuardedLaunch() {
  for (const Part& part : parts_) --part.guard->launches_under_way_;
}

void GuardedLaunch::Add(const PendingCall& pending) {
  const std::shared_ptr<CommunicatorGuard> guard = pending.communicator->guard();
  const CallFacts& facts = pending.call.facts();
  if (!guard || facts.completion == Completion::kCaptured) return;
  if (facts.operation == Operation::kGraphLaunch) return guard->NoteUnstated();
  const bool is_rooted_exchange = IsPartOfRootedExchange(pending) && facts.count != 0;
  if (facts.channel != ChannelType::kCollective && !is_rooted_exchange) {
    if (pending.is_message()) ++guard->messages_;
    return;
  }
  auto part = std::ranges::find(parts_, guard, &Part::guard);
  if (part == parts_.end()) {
    part = parts_.insert(part, {guard});
    ++guard->launches_under_way_;
  }
  if (is_rooted_exchange && std::exchange(part->has_rooted_exchange, true)) return;
  if (pending.handle != nullptr) guard->handle_ = pending.handle;
  if (pending.explained) guard->has_framework_ = true;
  part->calls.push_back(&pending);
}

void GuardedLaunch::State(Part& part) {
  GuardedMember& member = *part.guard->member_;
  for (size_t i = 0; i < part.calls.size(); ++i) {
    guard::Statement statement = StatementOf(member, *part.calls[i]);
    statement.launched_before = i;
    statement.launched_after = part.calls.size() - i - 1;
    statement.messages = part.guard->messages_;
    statement.unstated = part.guard->unstated_;
    if (auto ticket = member.State(std::move(statement), part.calls[i]->call))
      part.tickets.push_back(std::move(ticket));
  }
}

bool GuardedLaunch::Hold() {
  for (const Part& part : parts_) {
    for (const auto& ticket : part.tickets) {
      if (part.guard->member_->HoldBriefly(*ticket)) continue;
      refused_ = part.calls.front();
      SetExplanation(session_, ticket->explanation());
      for (const Part& other : parts_) {
        if (&other != &part && !other.tickets.empty())
          other.guard->member_->Withdraw(*other.tickets.front(), ticket->explanation());
      }
      return false;
    }
  }
  return true;
}

// NCCL has no way to cancel a group, but it discards one in which a call has failed.
void GuardedLaunch::SpoilGroup() {
  const CommunicatorGuard& guard = *refused_->communicator->guard();
  constexpr int kNoSuchRoot = -1;
  const InsideNccl inside(guard.library_);
  reinterpret_cast<decltype(&ncclBroadcast)>(guard.library_.Find(NcclFunction::ncclBroadcast))(
      nullptr, nullptr, 1, ncclInt8, kNoSuchRoot, guard.handle_, refused_->stream);
}

ncclResult_t GuardedLaunch::End(ncclResult_t result) {
  for (const Part& part : parts_) {
    if (!IsAccepted(result)) part.guard->NoteUnstated();
    if (!part.guard->is_recalled_) continue;
    SetExplanation(session_, part.guard->explanation_);
    result = kGuardError;
  }
  return result;
}

}  // namespace lockstep
