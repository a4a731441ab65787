#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace lockstep {

inline constexpr size_t kMaxSliceBytes = 32 << 10;

// The top of a blocked thread's native stack. It is copied in the job and unwound in the sender,
// where a bad frame can harm nobody. Cutting `bytes` short only loses outer frames.
struct StackSlice {
  uint64_t pc = 0;
  uint64_t sp = 0;
  std::string bytes;  // From `sp` upwards, at most kMaxSliceBytes.
};

}  // namespace lockstep
