#pragma once

#include <cstdint>
#include <cstdlib>
#include <random>
#include <string>

// What the sender and the collector both take from their surroundings.
namespace lockstep {

// Empty if it is unset.
inline std::string Variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

inline uint64_t RandomId() {
  std::random_device random;
  return uint64_t{random()} << 32 | random();
}

}  // namespace lockstep
