// From handles to communicators.
#pragma once

#include <memory>

#include "interpose/nccl/communicator.h"

namespace lockstep {

// Null for a handle that the shim did not see made.
std::shared_ptr<Communicator> FindCommunicator(Session& session, ncclComm_t handle);

// The same for a handle that the job now uses, which shows that it is ready. Null unless announced.
std::shared_ptr<Communicator> UseCommunicator(Session& session, ncclComm_t handle);

// The open communicator that has this PyTorch group's name and size, if there is just one.
std::shared_ptr<Communicator> CommunicatorOf(Session& session, const note::Group& torch_group);

void BindCommunicator(Session& session, ncclComm_t handle, std::shared_ptr<Communicator> made);
void UnbindCommunicator(Session& session, ncclComm_t handle);

// A thread of NCCL's will store the handle in `slot`, which the job may then copy and free.
void ExpectCommunicator(Session& session, ncclComm_t* slot, std::shared_ptr<Communicator> made);
// Binds those that have been stored by now.
void CollectExpected(Session& session);

}  // namespace lockstep
