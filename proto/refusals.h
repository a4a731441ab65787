#pragma once

#include <cstdint>

namespace lockstep {

struct Refusals {
  uint64_t wrong_key = 0;  // Attempts to connect. The others are messages.
  uint64_t malformed = 0;
  uint64_t oversized = 0;
  uint64_t flooding = 0;
  uint64_t over_capacity = 0;  // The collector holds as much as it may.
};

}  // namespace lockstep
