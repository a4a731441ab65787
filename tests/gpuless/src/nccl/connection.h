// NCCL connects ranks lazily, which blocks the host until the peers make their own first call.
#pragma once

#include <functional>
#include <vector>

#include "nccl/operation.h"

namespace gpuless {

// Waits until `arrived` holds for each of `peers`, as over NCCL's bootstrap sockets. A peer that is
// gone already refuses the connection, which fails after NCCL's retries. One that goes later is
// awaited for ever.
ncclResult_t meet(ncclComm& comm, const std::vector<int>& peers,
                  const std::function<bool(int peer)>& arrived);

// Tells the peers which connections `op` needs. Apart from the wait, so that one thread can begin
// it for several ranks.
void begin_connecting(ncclComm& comm, const Operation& op);
ncclResult_t finish_connecting(ncclComm& comm, const Operation& op);

}  // namespace gpuless
