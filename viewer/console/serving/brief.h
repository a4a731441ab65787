#pragma once

#include <string>
#include <string_view>

namespace lockstep::console {

inline constexpr size_t kNameBytes = 64;
inline constexpr size_t kLineBytes = 240;
inline constexpr size_t kParagraphBytes = 1000;

// All of a job's text passes through here, which is what bounds an answer.
inline std::string Brief(std::string_view text, size_t bytes = kLineBytes) {
  if (text.size() <= bytes) return std::string(text);
  while (bytes > 0 && (text[bytes] & 0xc0) == 0x80) --bytes;
  return std::string(text.substr(0, bytes)) + "...";
}

}  // namespace lockstep::console
