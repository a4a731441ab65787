// Tells when the address of a code object may have come to mean another one.
//
// Captures know a stack by its code objects' addresses, and cannot hold references without the
// GIL. So the code type's destructor is wrapped to count its calls: while the count stands still,
// every address means what it did.
#pragma once

#include <atomic>
#include <cstdint>

#include "interpose/sites/python_runtime.h"

namespace lockstep {

// Call before remembering any address.
void WatchCodeLifetimes(const Python& python);

// Changes whenever a code object is freed. If someone has displaced the wrapper, it changes with
// every call.
uint64_t CodeEpoch(const Python& python);

}  // namespace lockstep
