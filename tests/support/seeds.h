#pragma once

#include <cstdint>
#include <cstdlib>
#include <vector>

namespace lockstep::testing {

inline uint64_t FromEnvironment(const char* name, uint64_t otherwise) {
  const char* text = std::getenv(name);
  return text == nullptr ? otherwise : std::strtoull(text, nullptr, 10);
}

// The sample, after seeds of programs that are too rare for it.
inline std::vector<uint64_t> SeedsAfter(std::vector<uint64_t> seeds, uint64_t usual_count = 500) {
  const uint64_t first = FromEnvironment("LOCKSTEP_TEST_SEED", 0);
  const uint64_t count = FromEnvironment("LOCKSTEP_TEST_PROGRAMS", usual_count);
  for (uint64_t i = 0; i < count; ++i) seeds.push_back(first + i);
  return seeds;
}

}  // namespace lockstep::testing
