// Tells when a native address may have come to mean other code.
#pragma once

#include <atomic>
#include <cstdint>

namespace lockstep {

// The hook of dlclose raises this before the call and after it.
inline constinit std::atomic<uint64_t> library_closings = 0;

}  // namespace lockstep
