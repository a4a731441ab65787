#include "interpose/nccl/lifetime.h"

#include "interpose/nccl/registry.h"

namespace lockstep {

ncclResult_t Close(const NcclHook& hook, ncclComm_t comm, bool aborted) {
  const auto communicator = FindCommunicator(hook.session, comm);
  if (communicator && communicator->group()) communicator->group()->Close(aborted);
  return hook.Forward();
}

ncclResult_t Destroy(const NcclHook& hook, ncclComm_t comm, bool aborted) {
  const auto communicator = FindCommunicator(hook.session, comm);
  if (!communicator) return hook.Forward();
  UnbindCommunicator(hook.session,
                     comm);  // Another thread's next communicator may get this handle.
  Group* group = aborted ? communicator->group() : communicator->AnnounceIfUsable(comm);
  if (group == nullptr) return hook.Forward();
  if (!aborted) group->EndJoin(false);
  group->Close(aborted);
  const ncclResult_t result = hook.Forward();
  // In a group, NCCL has only queued the work.
  communicator->OnDestroyed(!aborted && nccl_group_depth == 0);
  return result;
}

ncclResult_t ObserveState(const NcclHook& hook, ncclComm_t comm, const ncclResult_t* state) {
  const auto communicator = FindCommunicator(hook.session, comm);
  const ncclResult_t result = hook.Forward();
  if (!communicator || result != ncclSuccess || state == nullptr) return result;
  if (*state == ncclSuccess) {
    CollectExpected(hook.session);  // A child's progress shows on its parent.
    if (communicator->AnnounceIfUsable(comm) != nullptr) communicator->OnIdle();
  } else if (*state != ncclInProgress && communicator->group() != nullptr) {
    communicator->OnError();
  }
  return result;
}

}  // namespace lockstep
