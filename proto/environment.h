#pragma once

#include <algorithm>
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

// In bytes, from a variable in MB.
inline uint64_t LimitFrom(const char* name, uint64_t default_bytes) {
  const double megabytes = std::strtod(Variable(name).c_str(), nullptr);
  return megabytes > 0 ? static_cast<uint64_t>(std::min(megabytes, 1e6) * 1e6) : default_bytes;
}

inline uint64_t RandomId() {
  std::random_device random;
  return uint64_t{random()} << 32 | random();
}

}  // namespace lockstep
