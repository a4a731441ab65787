#pragma once

#include "collector/model/model.h"
#include "collector/sources/dumps/dump.h"
#include "proto/snapshot.pb.h"

namespace lockstep::snapshots {

// The dump that PyTorch would have written of the process, with source lines. An entry's thread is
// its index among the process's. Without recorded calls, it is a dump that was cut off at once.
dumps::Dump DumpOf(const pb::WatchedProcess& process, dumps::Catalogue& catalogue, Model& model);

}  // namespace lockstep::snapshots
