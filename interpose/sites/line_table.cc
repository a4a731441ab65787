#include "interpose/sites/line_table.h"

namespace lockstep {
namespace {

// 3.9: pairs of (bytes since the last change, change of line).
uint32_t LineFromSteps(std::string_view table, uint32_t line, int unit) {
  int64_t offset = 0;
  for (size_t i = 0; i + 1 < table.size(); i += 2) {
    offset += static_cast<uint8_t>(table[i]);
    if (offset > int64_t{unit} * 2) break;
    line += static_cast<int8_t>(table[i + 1]);
  }
  return line;
}

// 3.10: pairs of (length of a range in bytes, change of line at its start).
uint32_t LineFromRanges(std::string_view table, uint32_t line, int unit) {
  constexpr int8_t kNoLine = -128;
  int64_t end = 0;
  for (size_t i = 0; i + 1 < table.size() && end <= int64_t{unit} * 2; i += 2) {
    end += static_cast<uint8_t>(table[i]);
    if (const auto change = static_cast<int8_t>(table[i + 1]); change != kNoLine) line += change;
  }
  return line;
}

// Six bits to a byte, low ones first, with the sign in the lowest.
int32_t SignedVarint(std::string_view bytes) {
  uint32_t value = 0;
  for (size_t i = 0; i < bytes.size() && i < 5; ++i) {
    value |= static_cast<uint32_t>(bytes[i] & 63) << 6 * i;
    if ((bytes[i] & 64) == 0) break;
  }
  const auto magnitude = static_cast<int32_t>(value >> 1);
  return value & 1 ? -magnitude : magnitude;
}

// From 3.11: entries of varying length. Only the first byte of each has its top bit set, and holds
// the entry's form and how many units it covers.
uint32_t LineFromLocations(std::string_view table, uint32_t line, int unit) {
  constexpr int kSameLine = 10, kTwoLinesOn = 12, kNoColumns = 13, kLong = 14;
  int64_t end = 0;
  for (size_t i = 0; i < table.size() && end <= unit; ++i) {
    const auto byte = static_cast<uint8_t>(table[i]);
    if (byte < 0x80) continue;
    end += (byte & 7) + 1;
    const int form = byte >> 3 & 15;
    if (form >= kSameLine && form <= kTwoLinesOn) line += form - kSameLine;
    if (form == kNoColumns || form == kLong) line += SignedVarint(table.substr(i + 1));
  }
  return line;
}

}  // namespace

uint32_t LineAt(int minor, std::string_view table, int first_line, int unit) {
  if (minor == 9) return LineFromSteps(table, first_line, unit);
  if (minor == 10) return LineFromRanges(table, first_line, unit);
  return LineFromLocations(table, first_line, unit);
}

}  // namespace lockstep
