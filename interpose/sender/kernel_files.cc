#include "interpose/sender/kernel_files.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <charconv>

namespace lockstep {
namespace {

// mountinfo writes a space as \040.
std::string WithoutOctalEscapes(std::string text) {
  for (size_t at = 0; (at = text.find('\\', at)) != text.npos && at + 4 <= text.size(); ++at) {
    int code = '\\';
    std::from_chars(text.data() + at + 1, text.data() + at + 4, code, 8);
    text.replace(at, 4, 1, static_cast<char>(code));
  }
  return text;
}

}  // namespace

std::string KernelText(const std::filesystem::path& path) {
  constexpr size_t kMostBytes = size_t{16} << 20;
  std::string text;
  const int fd = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (fd < 0) return text;
  char piece[4096];
  for (ssize_t size = 0; text.size() < kMostBytes && (size = read(fd, piece, sizeof piece)) > 0;)
    text.append(piece, size);
  close(fd);
  if (text.ends_with('\n')) text.pop_back();
  return text;
}

std::vector<std::string> SplitAt(std::string_view text, char separator) {
  std::vector<std::string> pieces;
  while (!text.empty()) {
    const size_t end = std::min(text.find(separator), text.size());
    if (end > 0) pieces.emplace_back(text.substr(0, end));
    text.remove_prefix(std::min(end + 1, text.size()));
  }
  return pieces;
}

std::optional<uint64_t> NumberAfter(std::string_view text, std::string_view label) {
  const size_t found = text.find(label);
  if (found == text.npos) return std::nullopt;
  text.remove_prefix(std::min(text.find_first_not_of(" \t", found + label.size()), text.size()));
  uint64_t number = 0;
  if (std::from_chars(text.begin(), text.end(), number).ec != std::errc()) return std::nullopt;
  return number;
}

std::vector<std::filesystem::path> EntriesOf(const std::filesystem::path& folder) {
  std::vector<std::filesystem::path> entries;
  std::error_code error;
  for (std::filesystem::directory_iterator entry(folder, error), end; !error && entry != end;
       entry.increment(error)) {
    entries.push_back(entry->path());
  }
  return entries;
}

bool Mount::IsLocal() const {
  constexpr std::array kTypes{"ext2", "ext3", "ext4",  "xfs",      "btrfs",
                              "zfs",  "f2fs", "tmpfs", "devtmpfs", "overlay"};
  return std::ranges::count(kTypes, type) > 0;
}

const Mount* MountOf(const std::string& path, const std::vector<Mount>& mounts) {
  const Mount* found = nullptr;
  for (const Mount& mount : mounts) {
    const bool holds = (path + "/").starts_with(mount.point == "/" ? "/" : mount.point + "/");
    if (holds && (found == nullptr || mount.point.size() >= found->point.size())) found = &mount;
  }
  return found;
}

std::vector<Mount> OwnMounts() {
  std::vector<Mount> mounts;
  for (const std::string& line : SplitAt(KernelText("/proc/self/mountinfo"), '\n')) {
    const std::vector<std::string> fields = SplitAt(line, ' ');
    const auto dash = std::ranges::find(fields, "-");
    if (dash - fields.begin() < 6 || fields.end() - dash < 3) continue;
    mounts.push_back({WithoutOctalEscapes(fields[3]), WithoutOctalEscapes(fields[4]), dash[1],
                      SplitAt(fields[5] + "," + fields.back(), ',')});
  }
  return mounts;
}

}  // namespace lockstep
