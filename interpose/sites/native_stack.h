// The calling thread's return addresses, innermost first.
#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "interpose/sites/stack.h"

namespace lockstep {

using NativeBuffer = std::array<uint64_t, kMaxNativeFrames>;

// Through libunwind, which caches what it learns of each frame. Where that is not installed, it is
// as slow as NativeStack.
std::span<const uint64_t> FastNativeStack(NativeBuffer& buffer);

// Through the C++ runtime's own unwinder. For a stack that is taken once, this spares the job
// libunwind's loading, caches and descriptors.
std::vector<uint64_t> NativeStack();

}  // namespace lockstep
