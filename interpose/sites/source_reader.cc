#include "interpose/sites/source_reader.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <string_view>

#include "interpose/sites/utf8.h"

namespace lockstep {
namespace {

constexpr size_t kMaxCachedLines = 1024;
constexpr size_t kMaxScannedBytes = 16 << 20;
constexpr size_t kMaxUntrimmedBytes = 4096;

std::string ScanForLine(int file, uint32_t wanted) {
  std::string text;
  uint32_t line = 1;
  char chunk[16 << 10];
  for (size_t scanned = 0; scanned < kMaxScannedBytes;) {
    const ssize_t size = read(file, chunk, sizeof chunk);
    if (size <= 0) break;
    scanned += size;
    for (const char byte : std::string_view(chunk, size)) {
      if (byte == '\n') {
        if (line++ == wanted) return text;
      } else if (line == wanted) {
        text += byte;
        if (text.size() == kMaxUntrimmedBytes) return text;
      }
    }
  }
  return text;
}

std::string_view Trim(std::string_view text) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  constexpr std::string_view kBlanks = " \t\r\f\v";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  const size_t first = text.find_first_not_of(kBlanks);
  if (first == std::string_view::npos) return {};
  return text.substr(first, text.find_last_not_of(kBlanks) + 1 - first);
}

// Merely opening a device or a pipe can block, or disturb its other users.
int OpenRegularFile(const std::string& path, struct stat& status) {
  if (stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return -1;
  return open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
}

std::string ReadLine(const std::string& path, uint32_t line) {
  struct stat status {};
  const int file = OpenRegularFile(path, status);
  if (file < 0) return {};
  const std::string text = ScanForLine(file, line);
  close(file);
  return ValidUtf8(Trim(text), SourceReader::kMaxLineBytes);
}

}  // namespace

std::string ReadSource(const std::string& file, size_t max_bytes) {
  struct stat status {};
  const int descriptor = file.starts_with('/') ? OpenRegularFile(file, status) : -1;
  if (descriptor < 0) return {};
  std::string text(static_cast<size_t>(status.st_size) <= max_bytes ? status.st_size : 0, '\0');
  if (read(descriptor, text.data(), text.size()) != status.st_size) text.clear();
  close(descriptor);
  return text;
}

std::string SourceReader::Line(const std::string& file, uint32_t line) {
  if (line == 0 || !file.starts_with('/')) return {};
  if (cache_.size() >= kMaxCachedLines) cache_.clear();
  const auto [entry, is_new] = cache_.try_emplace({file, line});
  if (is_new) entry->second = ReadLine(file, line);
  return entry->second;
}

}  // namespace lockstep
