#pragma once

#include <zlib.h>

#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace lockstep {

// A trace file is a FileHeader, then blocks: each a BlockHeader and a serialised pb::Block.
static_assert(std::endian::native == std::endian::little);

inline constexpr uint64_t kFileMagic = 0x5045'5453'4b43'4f4c;  // "LOCKSTEP"
inline constexpr uint32_t kBlockMarker = 0xb10c'57e9;  // Lets a reader find its feet after damage.

enum class TraceOrigin : uint32_t { kSender = 0, kCollector = 1 };

inline uint32_t Checksum(std::string_view bytes) {
  return crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
}

// The same in every format, so that any reader can tell a newer file from a damaged one.
struct FileHeader {
  uint64_t magic;
  uint32_t format;
  TraceOrigin origin;
  uint64_t writer;  // Random. With `part` it orders files, whatever they were renamed to.
  uint32_t part;
  uint32_t checksum;

  uint32_t ExpectedChecksum() const {
    return Checksum({reinterpret_cast<const char*>(this), offsetof(FileHeader, checksum)});
  }
};

struct BlockHeader {
  uint32_t marker;
  uint32_t bytes;
  uint32_t checksum;
};

}  // namespace lockstep
