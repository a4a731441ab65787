// Group keys. Ranks compare them, so they must not depend on the host or the process.
#pragma once

#include <cstdint>
#include <string_view>

namespace lockstep {

constexpr uint64_t ExtendKey(uint64_t seed, uint64_t value) {
  uint64_t mixed = (seed ^ (seed >> 29)) * 0xbf58476d1ce4e5b9 + value + 0x9e3779b97f4a7c15;
  mixed = (mixed ^ (mixed >> 32)) * 0x94d049bb133111eb;
  return mixed ^ (mixed >> 31);
}

constexpr uint64_t ExtendKey(uint64_t seed, std::string_view bytes) {
  for (const char byte : bytes) seed = ExtendKey(seed, static_cast<uint8_t>(byte));
  return ExtendKey(seed, bytes.size());
}

}  // namespace lockstep
