#include "collector/sources/dumps/import.h"

#include <fmt/core.h>

#include <cerrno>
#include <cstring>
#include <fstream>

#include "collector/sources/common/progress.h"
#include "collector/sources/dumps/bounds.h"
#include "collector/sources/dumps/importer.h"

namespace lockstep {
namespace {

// Appends what there is, up to `size` in all.
void ReadUpTo(std::istream& stream, size_t size, std::string& bytes) {
  const size_t held = bytes.size();
  bytes.resize(std::max(held, size));
  stream.read(bytes.data() + held, static_cast<std::streamsize>(bytes.size() - held));
  bytes.resize(held + stream.gcount());
}

}  // namespace

void ReadDumps(const std::vector<std::filesystem::path>& files, dumps::Importer& importer) {
  Progress progress("reading dumps", files.size());
  std::string bytes;
  for (const std::filesystem::path& path : files) {
    progress.Advance(1);
    std::ifstream stream(path, std::ios::binary | std::ios::ate);
    if (!stream) {
      importer.PassOver(path, fmt::format("cannot be read: {}", std::strerror(errno)));
      continue;
    }
    const auto size = static_cast<size_t>(stream.tellg());
    bytes.clear();
    ReadUpTo(stream.seekg(0), std::min(size, dumps::kHeadBytes), bytes);
    if (size > dumps::kMaxFileBytes && dumps::LooksLikeDump(bytes)) {
      importer.Refuse(path,
                      fmt::format("is larger than the limit of {} MiB; lower TORCH_FR_BUFFER_SIZE",
                                  dumps::kMaxFileBytes >> 20));
      continue;
    }
    if (dumps::LooksLikeDump(bytes)) ReadUpTo(stream, size, bytes);
    importer.Add(path, bytes);
  }
}

}  // namespace lockstep
