// The end of a communicator, and whom it waits for.
#pragma once

#include "nccl/communicator.h"

namespace gpuless {

// Waits for the rank's launches and graphs. From NCCL 2.31, unless it was aborted, it then meets
// the ranks of its host in a barrier.
ncclResult_t finalize(ncclComm& comm);

// Closes the rank's connections to its peers, which lets their ncclCommDestroy return.
void disconnect(ncclComm& comm);

// The work of ncclCommDestroy and ncclCommAbort. Of several ranks in one process all but the last
// return at once, and the last finalizes and frees them all.
void reclaim(const Comm& comm);

}  // namespace gpuless
