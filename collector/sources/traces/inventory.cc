#include "collector/sources/traces/inventory.h"

#include <fmt/core.h>
#include <sys/stat.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <fstream>
#include <map>
#include <set>
#include <string_view>

#include "collector/sources/common/progress.h"
#include "proto/format.h"

namespace lockstep {
namespace {

namespace fs = std::filesystem;
using namespace std::string_view_literals;

std::string HeadOf(const fs::path& path) {
  std::string head(4096, '\0');
  std::ifstream file(path, std::ios::binary);
  if (!file) throw std::system_error(errno, std::generic_category());
  file.read(head.data(), static_cast<std::streamsize>(head.size()));
  head.resize(file.gcount());
  return head;
}

bool IsArchive(const fs::path& path, std::string_view head) {
  // gzip, zstd, xz, bzip2, lz4 and 7z.
  constexpr std::array kMagics{"\x1f\x8b\x08"sv, "\x28\xb5\x2f\xfd"sv, "\xfd\x37zXZ"sv,
                               "BZh9"sv,         "\x04\x22\x4d\x18"sv, "7z\xbc\xaf"sv};
  constexpr size_t kTarMagicAt = 257;
  // PyTorch's checkpoints are zip files too.
  if (head.starts_with("PK\x03\x04")) return path.extension() == ".zip";
  if (head.size() > kTarMagicAt && head.substr(kTarMagicAt).starts_with("ustar") &&
      !head.starts_with("LOCKSTEP")) {
    return true;
  }
  return std::ranges::any_of(kMagics, [&](auto magic) { return head.starts_with(magic); });
}

bool LooksLikeDump(std::string_view head) {
  constexpr std::array kKeys{"pg_config"sv, "pg_status"sv, "collective_seq_id"sv,
                             "profiling_name"sv};
  return (head.starts_with('\x80') || head.starts_with('{')) &&
         std::ranges::any_of(kKeys, [&](auto key) { return head.find(key) != head.npos; });
}

class Surveyor {
 public:
  Inventory Run(const std::vector<fs::path>& paths) {
    for (const fs::path& path : paths) {
      std::error_code error;
      if (path == "-" || fs::is_fifo(path, error)) {
        inventory_.pipes.push_back(path);
        continue;
      }
      if (!fs::exists(path, error) && !error) {
        throw InputError(path.string() +
                         " does not exist; give the folder that `lockstep run` named "
                         "when it started, or the one in LOCKSTEP_TRACE_DIR");
      }
      List(path, 0);
    }
    Progress progress("looking at files", files_.size());
    for (const fs::path& file : files_) {
      try {
        Sort(file);
      } catch (const std::system_error& error) {
        NoteUnreadable(file, error.code());
      }
      progress.Advance(1);
    }
    return std::move(inventory_);
  }

 private:
  // Follows links, and takes each file and folder once.
  void List(const fs::path& path, int depth) {  // NOLINT(misc-no-recursion): the depth is limited.
    struct stat status {};
    if (stat(path.c_str(), &status) != 0)
      return NoteUnreadable(path, {errno, std::generic_category()});
    if (!seen_.emplace(status.st_dev, status.st_ino).second) return;
    if (seen_.size() > kMaxFiles || depth > kMaxFolderDepth) {
      throw InputError(fmt::format(
          "lockstep looks through at most {} files and {} levels of folders, and {} is past that; "
          "give the trace's own folder",
          kMaxFiles, kMaxFolderDepth, path.string()));
    }
    if (S_ISREG(status.st_mode)) files_.push_back(path);
    if (!S_ISDIR(status.st_mode)) return;
    std::vector<fs::path> children;
    try {
      for (const auto& entry : fs::directory_iterator(path)) children.push_back(entry.path());
    } catch (const fs::filesystem_error& error) {
      NoteUnreadable(path, error.code());
    }
    std::ranges::sort(children);
    for (const fs::path& child : children) List(child, depth + 1);
  }

  void Sort(const fs::path& file) {
    const std::string head = HeadOf(file);
    // A plain tar file would pass as one damaged trace, with its members' blocks out of order.
    if (IsArchive(file, head)) {
      inventory_.archives.push_back(file);
    } else if (std::optional<TraceReader> reader = TraceReader::Open(file)) {
      return AddPart(std::move(*reader));
    } else if (LooksLikeDump(head)) {
      inventory_.dumps.push_back(file);
    } else if (file.extension() == ".lockstep") {
      inventory_.unreadable.push_back(file.string() + " has no readable records");
    }
    inventory_.others.push_back(file);
  }

  void AddPart(TraceReader part) {
    size_t index = inventory_.streams.size();
    if (part.has_whole_header())
      index = by_writer_.try_emplace(part.header().writer, index).first->second;
    if (index == inventory_.streams.size()) inventory_.streams.emplace_back();
    inventory_.streams[index].Add(std::move(part));
  }

  void NoteUnreadable(const fs::path& path, std::error_code error) {
    inventory_.unreadable.push_back(
        fmt::format("{} could not be read: {}", path.string(), error.message()));
  }

  Inventory inventory_;
  std::vector<fs::path> files_;
  std::set<std::pair<dev_t, ino_t>> seen_;
  std::map<uint64_t, size_t> by_writer_;
};

}  // namespace

Inventory TakeInventory(const std::vector<fs::path>& paths) { return Surveyor().Run(paths); }

}  // namespace lockstep
