#include "interpose/nccl/launch.h"

#include <vector>

#include "interpose/nccl/all_to_all.h"
#include "interpose/nccl/following.h"
#include "interpose/nccl/framework.h"
#include "interpose/nccl/graphs.h"
#include "interpose/nccl/registry.h"
#include "interpose/runtime/call.h"
#include "interpose/runtime/thread.h"

namespace lockstep {
namespace {

// The calls that one thread launches together: a NCCL group's, or a single one.
class Batch {
 public:
  static Batch& Current(Session& session) { return ThreadLocal<Batch>(session); }

  PendingCall& Add(std::shared_ptr<Communicator> communicator, const CallFacts& facts) {
    PendingCall& pending = calls_.emplace_back();
    pending.communicator = std::move(communicator);
    pending.call.facts() = facts;
    return pending;
  }

  void UseStream(Session& session, PendingCall& pending, ncclComm_t handle, cudaStream_t stream) {
    CallFacts& facts = pending.call.facts();
    pending.handle = handle;
    pending.stream = stream;
    facts.stream = pending.communicator->UseStream(handle, stream);
    const PendingCall* previous = calls_.size() > 1 ? &pending - 1 : nullptr;
    if (previous != nullptr && previous->call.facts().stream == facts.stream) {
      facts.completion = previous->call.facts().completion;
      pending.capture = previous->capture;
    } else if (IsLegacyStream(stream) && pending.communicator->group()->membership().size > 1) {
      // It cannot be captured, and NCCL fails if using it would break another stream's capture.
      facts.completion = FindDriver(session) ? Completion::kObserved : Completion::kUnobserved;
    } else {
      facts.completion = CompletionOn(session, stream);
      if (facts.completion == Completion::kCaptured) pending.capture = CaptureId(session, stream);
    }
  }

  // Makes the call that was just added. Inside a group, NCCL only queues it.
  ncclResult_t Submit(const NcclHook& hook) {
    if (nccl_group_depth == 0) return Run(hook.session, [&] { return hook.Forward(); });
    const ncclResult_t result = hook.Forward();
    if (!IsAccepted(result)) {
      calls_.pop_back();
      spoiled_ = true;
    }
    is_group_ = true;
    return result;
  }

  // The calls are entered first, since NCCL may never return.
  template <typename Forward>
  ncclResult_t Run(Session& session, const Forward& forward) {
    if (calls_.empty()) return Conclude(forward());
    folder_.Fold(calls_);
    uint64_t number = ReserveCalls(session, calls_.size());
    const uint64_t wait = ThreadSlot::kInCall | number;
    std::optional<Waiting> waiting(std::in_place, session, wait, calls_[0].call.facts().thread);
    for (PendingCall& pending : calls_) {
      pending.call.facts().launched_with_previous = &pending != calls_.data();
      pending.call.Enter(*pending.communicator->group(), number++, nullptr, pending.details);
    }
    std::optional<GuardedLaunch> guarded;
    if (IsGuardOn() && !spoiled_) [[unlikely]] {
      // The guard's hold ends by itself, so it must not look like a part of a deadlock.
      waiting.reset();
      if (!guarded.emplace(session, calls_).Hold()) return Refuse(session, *guarded, forward);
      waiting.emplace(session, wait, calls_[0].call.facts().thread);
    }
    following_.Begin(session, calls_);
    ncclResult_t result = forward();
    if (guarded) result = guarded->End(result);
    if (IsAccepted(result)) {
      Accept(session, result == ncclInProgress);
    } else {
      GiveUp(session, IsRejected(result) || spoiled_ ? Outcome::kRejected : Outcome::kFailed);
    }
    return Conclude(result);
  }

  // For calls that NCCL has launched already, so that the guard can only hear of them.
  ncclResult_t RunLaunched(Session& session) {
    for (const PendingCall& pending : calls_) {
      if (const auto guard = pending.communicator->guard()) guard->NoteUnstated();
    }
    spoiled_ = true;
    return Run(session, [] { return ncclInProgress; });
  }

  ncclResult_t Conclude(ncclResult_t result) {
    calls_.clear();
    spoiled_ = is_group_ = false;
    if (!continuations_.empty()) [[unlikely]] {
      for (const auto& then : std::exchange(continuations_, {})) then(result);
    }
    return result;
  }

  void Then(std::function<void(ncclResult_t)> then) { continuations_.push_back(std::move(then)); }

 private:
  template <typename Forward>
  [[gnu::cold, gnu::noinline]] ncclResult_t Refuse(Session& session, GuardedLaunch& guarded,
                                                   const Forward& forward) {
    if (is_group_) {
      guarded.SpoilGroup();
      forward();
    }
    GiveUp(session, Outcome::kFailed);
    return Conclude(kGuardError);
  }

  void Accept(Session& session, bool in_progress) {
    following_.End(session, in_progress);
    for (PendingCall& pending : calls_) {
      pending.communicator->group()->EndJoin(false);
      if (pending.ends_on_return()) {
        const bool is_control = pending.call.facts().channel == ChannelType::kControl;
        pending.call.Settle(session,
                            in_progress && is_control ? Outcome::kUnobserved : Outcome::kFinished);
      } else if (pending.capture != 0) {
        NoteCapturedCall(session, pending);
      }
    }
  }

  [[gnu::cold, gnu::noinline]] void GiveUp(Session& session, Outcome outcome) {
    for (auto pending = calls_.rbegin(); pending != calls_.rend(); ++pending) {
      pending->call.Settle(session, outcome);
    }
  }

  std::vector<PendingCall> calls_;
  AllToAllFolder folder_;
  Following following_;
  std::vector<std::function<void(ncclResult_t)>> continuations_;
  bool is_group_ = false;  // NCCL has queued the calls, and `forward` ends the group.
  bool spoiled_ = false;   // One failure makes NCCL discard the whole group.
};

std::shared_ptr<Communicator> OpenCommunicator(Session& session, ncclComm_t comm) {
  auto communicator = UseCommunicator(session, comm);
  if (communicator && communicator->group()->closed()) return nullptr;
  return communicator;
}

void Explain(Session& session, PendingCall& pending) {
  FrameworkCall* framework = FrameworkCall::Innermost();
  const bool has_origin = framework != nullptr && framework->Explain(pending.call);
  if (!has_origin) pending.call.SetOrigin(CaptureOrigin(session));
  if (framework != nullptr) pending.all_to_all = framework->AllToAllNumber();
  pending.explained = has_origin || pending.all_to_all != 0;
}

}  // namespace

[[gnu::hot, gnu::flatten]] ncclResult_t Launch(const NcclHook& hook, ncclComm_t comm,
                                               cudaStream_t stream, const CallFacts& facts) {
  auto communicator = OpenCommunicator(hook.session, comm);
  if (!communicator) return hook.Forward();
  Batch& batch = Batch::Current(hook.session);
  PendingCall& pending = batch.Add(std::move(communicator), facts);
  Explain(hook.session, pending);
  batch.UseStream(hook.session, pending, comm, stream);
  return batch.Submit(hook);
}

void LaunchEmptyAllToAll(Session& session, const note::Group& torch_group, Dtype dtype) {
  auto communicator = CommunicatorOf(session, torch_group);
  if (!communicator) return;
  Batch& batch = Batch::Current(session);
  Explain(session, batch.Add(std::move(communicator), {.count = 0,
                                                       .channel = ChannelType::kSend,
                                                       .operation = Operation::kSend,
                                                       .dtype = dtype}));
  if (nccl_group_depth == 0) batch.Run(session, [] { return ncclSuccess; });
}

ncclResult_t Control(const NcclHook& hook, ncclComm_t comm, Operation operation) {
  auto communicator = OpenCommunicator(hook.session, comm);
  if (!communicator) return hook.Forward();
  Batch& batch = Batch::Current(hook.session);
  // A nonblocking one returns at once, even if a member never comes.
  const Completion completion =
      communicator->nonblocking() ? Completion::kUnobserved : Completion::kObserved;
  batch
      .Add(std::move(communicator),
           {.channel = ChannelType::kControl, .operation = operation, .completion = completion})
      .call.SetOrigin(CaptureOrigin(hook.session));
  return batch.Submit(hook);
}

ncclResult_t EndGroup(const NcclHook& hook) {
  if (nccl_group_depth > 0) return hook.Forward();
  return Batch::Current(hook.session).Run(hook.session, [&] { return hook.Forward(); });
}

ncclResult_t SimulateGroup(const NcclHook& hook) {
  const ncclResult_t result = hook.Forward();
  if (nccl_group_depth > 0) return result;
  Batch& batch = Batch::Current(hook.session);
  // A nonblocking communicator ignores the simulation, and launches.
  if (result == ncclInProgress) return batch.RunLaunched(hook.session);
  return batch.Conclude(result);
}

void WhenLaunched(Session& session, ncclResult_t result, std::function<void(ncclResult_t)> then) {
  if (nccl_group_depth == 0 || !IsAccepted(result)) return then(result);
  Batch::Current(session).Then(std::move(then));
}

void LaunchGraph(Session& session, std::span<const CapturedCalls> graph, cudaStream_t stream,
                 const std::function<bool()>& forward) {
  if (nccl_group_depth > 0) {  // The batch holds calls that are not due yet.
    session.PostLimitation("A CUDA graph was launched inside a NCCL group, and is not recorded.");
    forward();
    return;
  }
  Batch& batch = Batch::Current(session);
  const Origin origin = CaptureOrigin(session);
  for (const CapturedCalls& calls : graph) {
    if (calls.communicator->group()->closed()) continue;
    const auto add = [&](const CallFacts& facts, std::span<const uint64_t> details) {
      PendingCall& pending = batch.Add(calls.communicator, facts);
      pending.explained = true;
      pending.details = details;
      pending.call.SetOrigin(origin);
      batch.UseStream(session, pending, calls.handle, stream);
    };
    if (calls.collectives > 0) {
      add({.count = calls.collectives, .operation = Operation::kGraphLaunch}, calls.summary);
    }
    for (const CallFacts& message : calls.messages) add(message, {});
  }
  batch.Run(session, [&] { return forward() ? ncclSuccess : ncclInvalidUsage; });
}

}  // namespace lockstep
