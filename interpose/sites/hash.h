// Sites and texts are known by 64-bit hashes alone. With the few thousand that a table holds, a
// collision is less likely than a hardware fault.
#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>

namespace lockstep {

inline uint64_t Mix(uint64_t hash, uint64_t first, uint64_t second = 0) {
  const __uint128_t product =
      static_cast<__uint128_t>(hash ^ first ^ 0x9e3779b97f4a7c15) * (second ^ 0xc2b2ae3d27d4eb4f);
  return static_cast<uint64_t>(product) ^ static_cast<uint64_t>(product >> 64);
}

inline uint64_t MixBytes(uint64_t hash, std::string_view bytes) {
  const size_t size = bytes.size();
  for (; bytes.size() >= 8; bytes.remove_prefix(8)) {
    uint64_t word;
    std::memcpy(&word, bytes.data(), sizeof word);
    hash = Mix(hash, word);
  }
  uint64_t tail = 0;
  for (const char byte : bytes) tail = tail << 8 | static_cast<uint8_t>(byte);
  return Mix(hash, tail, size);
}

}  // namespace lockstep
