// Protobuf refuses a string that is not UTF-8, so all text from a job passes through here.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace lockstep {

inline constexpr char32_t kReplacementCharacter = 0xfffd;

// Appends the character unless that would pass `max_bytes`. An illegal one is replaced.
inline bool AppendUtf8(std::string& text, char32_t character, size_t max_bytes) {
  if (character > 0x10ffff || (character >= 0xd800 && character <= 0xdfff)) {
    character = kReplacementCharacter;
  }
  const int trailing = (character >= 0x80) + (character >= 0x800) + (character >= 0x10000);
  if (text.size() + trailing + 1 > max_bytes) return false;
  constexpr uint8_t kLeads[] = {0, 0xc0, 0xe0, 0xf0};
  text += static_cast<char>(kLeads[trailing] | character >> 6 * trailing);
  for (int i = trailing - 1; i >= 0; --i) {
    text += static_cast<char>(0x80 | (character >> 6 * i & 0x3f));
  }
  return true;
}

// Replaces malformed sequences, and cuts between characters.
inline std::string ValidUtf8(std::string_view bytes, size_t max_bytes = SIZE_MAX) {
  std::string text;
  for (size_t i = 0; i < bytes.size();) {
    char32_t character = static_cast<uint8_t>(bytes[i++]);
    if (character >= 0x80) {
      int missing = (character >= 0xc0) + (character >= 0xe0) + (character >= 0xf0);
      const bool is_lead = missing > 0 && character < 0xf8;
      character &= 0x3f >> missing;
      for (; is_lead && missing > 0 && i < bytes.size() && (bytes[i] & 0xc0) == 0x80; --missing) {
        character = character << 6 | (bytes[i++] & 0x3f);
      }
      if (!is_lead || missing > 0) character = kReplacementCharacter;
    }
    if (!AppendUtf8(text, character, max_bytes)) break;
  }
  return text;
}

}  // namespace lockstep
