#include "interpose/nccl/launch.h"

#include <algorithm>
#include <vector>

#include "interpose/nccl/framework.h"
#include "interpose/nccl/graphs.h"
#include "interpose/nccl/registry.h"
#include "interpose/runtime/call.h"
#include "interpose/runtime/thread.h"

namespace lockstep {
namespace {

struct Member {
  std::shared_ptr<Communicator> communicator;
  ncclComm_t handle = nullptr;
  cudaStream_t stream = nullptr;
  uint64_t capture = 0;
  Call call;

  // A zero-count collective moves nothing, so like a control call it is over when it returns.
  bool ends_on_return() const {
    const CallFacts& facts = call.facts();
    return facts.stream == 0 || (facts.channel == ChannelType::kUnmatched && facts.count == 0 &&
                                 facts.operation != Operation::kPutSignal);
  }
  bool needs_marker() const {
    return call.facts().completion == Completion::kObserved && !ends_on_return();
  }
};

// The calls that one thread launches together: a NCCL group's, or a single one.
class Batch {
 public:
  static Batch& Current(Session& session) { return ThreadLocal<Batch>(session); }

  Member& Add(std::shared_ptr<Communicator> communicator, const CallFacts& facts) {
    Member& member = members_.emplace_back();
    member.communicator = std::move(communicator);
    member.call.facts() = facts;
    return member;
  }

  void UseStream(Session& session, Member& member, ncclComm_t handle, cudaStream_t stream) {
    CallFacts& facts = member.call.facts();
    member.handle = handle;
    member.stream = stream;
    facts.stream = member.communicator->UseStream(handle, stream);
    const Member* previous = members_.size() > 1 ? &member - 1 : nullptr;
    if (previous != nullptr && previous->call.facts().stream == facts.stream) {
      facts.completion = previous->call.facts().completion;
      member.capture = previous->capture;
    } else if (IsLegacy(stream) && member.communicator->group()->seat().size > 1) {
      // It cannot be captured, and NCCL fails if using it would break another stream's capture.
      facts.completion = FindDriver(session) ? Completion::kObserved : Completion::kUnobserved;
    } else {
      facts.completion = CompletionOn(session, stream);
      if (facts.completion == Completion::kCaptured) member.capture = CaptureId(session, stream);
    }
  }

  // Makes the call that was just added. Inside a group, NCCL only queues it.
  ncclResult_t Submit(const NcclHook& hook) {
    if (nccl_group_depth == 0) return Run(hook.session, [&] { return hook.Forward(); });
    const ncclResult_t result = hook.Forward();
    if (!IsAccepted(result)) {
      members_.pop_back();
      spoiled_ = true;
    }
    return result;
  }

  // The calls are entered first, since NCCL may never return.
  template <typename Forward>
  ncclResult_t Run(Session& session, const Forward& forward) {
    if (members_.empty()) return Conclude(forward());
    uint64_t number = ReserveCalls(session, members_.size());
    const Waiting waiting(session, ThreadSlot::kInCall | number, members_[0].call.facts().thread);
    for (Member& member : members_) {
      member.call.facts().launched_with_previous = &member != members_.data();
      member.call.Enter(*member.communicator->group(), number++);
    }
    const ncclResult_t result = forward();
    if (IsAccepted(result)) {
      Follow(session, result == ncclInProgress);
    } else {
      GiveUp(session, IsRejected(result) || spoiled_ ? Outcome::kRejected : Outcome::kFailed);
    }
    return Conclude(result);
  }

  ncclResult_t Conclude(ncclResult_t result) {
    members_.clear();
    spoiled_ = false;
    for (const auto& then : std::exchange(continuations_, {})) then(result);
    return result;
  }

  void Then(std::function<void(ncclResult_t)> then) { continuations_.push_back(std::move(then)); }

 private:
  static bool IsLegacy(cudaStream_t stream) {
    return stream == nullptr || stream == cudaStreamLegacy;
  }

  // One marker for each communicator, behind its last call.
  void Follow(Session& session, bool in_progress) {
    marked_.clear();
    for (auto member = members_.rbegin(); member != members_.rend(); ++member) {
      Communicator* communicator = member->communicator.get();
      const uint64_t number = member->call.number();
      communicator->group()->EndJoin(false);
      if (member->capture != 0 && member->call.facts().channel == ChannelType::kCollective) {
        NoteCapturedCollective(session, member->capture, member->communicator, member->handle);
      }
      if (member->ends_on_return()) member->call.Settle(session, Outcome::kFinished);
      if (!member->needs_marker() || std::ranges::count(marked_, communicator) > 0) continue;
      marked_.push_back(communicator);
      if (in_progress) {
        communicator->MarkWhenIdle(member->stream, members_[0].call.number(), number);
      } else {
        communicator->Mark(member->stream, members_[0].call.number(), number);
      }
    }
  }

  void GiveUp(Session& session, Outcome outcome) {
    for (auto member = members_.rbegin(); member != members_.rend(); ++member) {
      member->call.Settle(session, outcome);
    }
  }

  std::vector<Member> members_;
  std::vector<Communicator*> marked_;
  std::vector<std::function<void(ncclResult_t)>> continuations_;
  bool spoiled_ = false;  // One failure makes NCCL discard the whole group.
};

std::shared_ptr<Communicator> OpenCommunicator(Session& session, ncclComm_t comm) {
  auto communicator = UseCommunicator(session, comm);
  if (communicator && communicator->group()->closed()) return nullptr;
  return communicator;
}

}  // namespace

ncclResult_t Launch(const NcclHook& hook, ncclComm_t comm, cudaStream_t stream,
                    const CallFacts& facts) {
  auto communicator = OpenCommunicator(hook.session, comm);
  if (!communicator) return hook.Forward();
  Batch& batch = Batch::Current(hook.session);
  Member& member = batch.Add(std::move(communicator), facts);
  FrameworkCall* framework = FrameworkCall::Innermost();
  if (framework == nullptr || !framework->Explain(member.call)) {
    member.call.SetOrigin(CaptureOrigin(hook.session));
  }
  batch.UseStream(hook.session, member, comm, stream);
  return batch.Submit(hook);
}

ncclResult_t Control(const NcclHook& hook, ncclComm_t comm, Operation operation) {
  auto communicator = OpenCommunicator(hook.session, comm);
  if (!communicator) return hook.Forward();
  Batch& batch = Batch::Current(hook.session);
  batch.Add(std::move(communicator), {.channel = ChannelType::kControl, .operation = operation})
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
  if (result == ncclInProgress) return batch.Run(hook.session, [result] { return result; });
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
    Member& member = batch.Add(calls.communicator,
                               {.count = calls.collectives, .operation = Operation::kGraphLaunch});
    member.call.SetOrigin(origin);
    batch.UseStream(session, member, calls.handle, stream);
  }
  batch.Run(session, [&] { return forward() ? ncclSuccess : ncclInvalidUsage; });
}

}  // namespace lockstep
