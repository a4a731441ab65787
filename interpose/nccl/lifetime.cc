#include "interpose/nccl/lifetime.h"

#include "interpose/nccl/framework.h"
#include "interpose/nccl/graphs.h"
#include "interpose/nccl/registry.h"
#include "interpose/runtime/system.h"

namespace lockstep {
namespace {

constexpr const char* kClosingNames[] = {"finalize", "revoke", "destroy", "abort"};
constexpr int kFinalizeWaitsFrom = NCCL_VERSION(2, 32, 0);

// With NCCL_HOSTID, members that share a host may not count as doing so.
bool WaitsForHostPeers(NcclLibrary& library, const Group& group, Closing closing) {
  if (group.closed() || group.membership().size == 1 || !Environment("NCCL_HOSTID").empty())
    return false;
  return closing == Closing::kDestroy ||
         (closing == Closing::kFinalize && library.Version() >= kFinalizeWaitsFrom);
}

// A job that polls may do anything between two polls, but a framework's call only goes on polling.
void ShowPolling(Session& session, const Communicator& communicator, ncclResult_t state) {
  FrameworkCall* framework = FrameworkCall::Innermost();
  if (framework == nullptr) return;
  const uint64_t call = state == ncclInProgress ? communicator.CallLaunchingForThisThread() : 0;
  if (call == 0) {
    framework->polling.reset();
  } else if (!framework->polling) {
    framework->polling.emplace(session, ThreadSlot::kInCall | call, ActingThread(session));
  }
}

}  // namespace

ncclResult_t Close(const NcclHook& hook, ncclComm_t comm, Closing closing) {
  const auto communicator = FindCommunicator(hook.session, comm);
  if (!communicator) return hook.Forward();
  const bool frees_handle = closing == Closing::kDestroy || closing == Closing::kAbort;
  const bool aborted = closing == Closing::kRevoke || closing == Closing::kAbort;
  // Another thread's next communicator may get this handle.
  if (frees_handle) UnbindCommunicator(hook.session, comm);
  Group* group = aborted ? communicator->group() : communicator->AnnounceIfUsable(comm);
  if (group == nullptr) return hook.Forward();
  if (!aborted) group->EndJoin(false);
  if (const auto guard = communicator->guard()) guard->Close();

  note::Close close{.aborted = aborted,
                    .operation = kClosingNames[static_cast<size_t>(closing)],
                    .waits_for_host_peers = WaitsForHostPeers(hook.library, *group, closing)};
  DescribeLiveGraphs(hook.session, *communicator, close);
  group->BeginClose(std::move(close));
  const ncclResult_t result = hook.Forward();
  // In a group, NCCL has only queued the work.
  if (frees_handle) communicator->OnDestroyed(!aborted && nccl_group_depth == 0);
  group->EndClose();
  return result;
}

ncclResult_t ObserveState(const NcclHook& hook, ncclComm_t comm, ncclResult_t* state) {
  const auto communicator = FindCommunicator(hook.session, comm);
  const ncclResult_t result = hook.Forward();
  if (!communicator || result != ncclSuccess || state == nullptr) return result;
  if (const auto guard = communicator->guard()) guard->AddError(*state);
  ShowPolling(hook.session, *communicator, *state);
  if (*state == ncclSuccess) {
    CollectExpected(hook.session);  // A child's progress shows on its parent.
    if (communicator->AnnounceIfUsable(comm) != nullptr) communicator->OnIdle();
  } else if (*state != ncclInProgress && communicator->group() != nullptr) {
    communicator->OnError();
  }
  return result;
}

}  // namespace lockstep
