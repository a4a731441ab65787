// A folder of trace files, given end to end: each "LOCKSTEP" starts another.
#include <cstring>
#include <fstream>
#include <string>

#include "collector/sources/replay.h"
#include "proto/format.h"
#include "proto/trace_layout.h"
#include "tests/support/scratch_dir.h"

namespace lockstep {
namespace {

constexpr int kMaxFiles = 8;

// Otherwise hardly any mutation would get past them.
void MendChecksums(std::string& file) {
  if (FileHeader header{}; file.size() >= sizeof header) {
    std::memcpy(&header, file.data(), sizeof header);
    header.checksum = header.ExpectedChecksum();
    std::memcpy(file.data(), &header, sizeof header);
  }
  for (size_t at = 0; at + sizeof(BlockHeader) <= file.size(); ++at) {
    BlockHeader header{};
    std::memcpy(&header, &file[at], sizeof header);
    if (header.marker != kBlockMarker || header.bytes > file.size() - at - sizeof header) continue;
    header.checksum = Checksum(std::string_view(file).substr(at + sizeof header, header.bytes));
    std::memcpy(&file[at], &header, sizeof header);
    at += sizeof header + header.bytes - 1;
  }
}

void Analyze(std::string_view input) {
  const testing::ScratchDir folder;
  const bool mends = input.size() % 8 != 0;
  for (int number = 0; number < kMaxFiles && !input.empty(); ++number) {
    std::string file(input.substr(0, input.find("LOCKSTEP", 1)));
    input.remove_prefix(file.size());
    if (mends) MendChecksums(file);
    std::ofstream(folder.path() / std::to_string(number), std::ios::binary) << file;
  }
  try {
    Replay({folder.path()}, {.stall_after = 2 * kSecond});
  } catch (const InputError&) {
    return;
  }
}

}  // namespace
}  // namespace lockstep

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  lockstep::Analyze({reinterpret_cast<const char*>(data), size});
  return 0;
}
