#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <utility>

namespace lockstep {

// Empty unless `file` is the absolute path of a regular file of at most `max_bytes`.
std::string ReadSource(const std::string& file, size_t max_bytes);

// For the sender: the text of source lines, with a bounded cache. Not thread safe.
class SourceReader {
 public:
  static constexpr size_t kMaxLineBytes = 200;

  // The line, counted from 1, trimmed and as valid UTF-8. Empty unless `file` is the absolute path
  // of a regular file that has it.
  std::string Line(const std::string& file, uint32_t line);

 private:
  std::map<std::pair<std::string, uint32_t>, std::string> cache_;
};

}  // namespace lockstep
