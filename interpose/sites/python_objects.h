// Reads Python's built-in objects from memory, without the GIL and without touching their counts.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "interpose/sites/memory.h"
#include "interpose/sites/python_runtime.h"

namespace lockstep {

// Offsets that are the same in every version. scripts/generate-python-layouts checks them.
inline constexpr int kObjectType = 8;
inline constexpr int kObjectSize = 16;
inline constexpr int kTypeName = 24;
inline constexpr int kTypeSize = 32;
inline constexpr int kTypeDealloc = 48;
inline constexpr int kTypeFlags = 168;
inline constexpr int kTypeDictOffset = 288;
inline constexpr int kDictKeys = 32;
inline constexpr int kDictValues = 40;
inline constexpr int kExceptionArguments = 24;
inline constexpr int kFloatValue = 16;
inline constexpr int kSetSize = 24;
inline constexpr int kTextState = 32;
inline constexpr int kBytesData = 32;
inline constexpr int kCellContent = 16;
inline constexpr int kListItems = 24;
inline constexpr int kIntDigits = 24;
inline constexpr int kTimedeltaFields = 24;
inline constexpr int kTracebackNext = 16;
inline constexpr int kTracebackFrame = 24;
inline constexpr int kTracebackOffset = 32;

// From 3.14 the low bits of a frame's references are tags.
inline constexpr uintptr_t kReferenceTags = 3;

// The characters of a str, where they lie.
struct Characters {
  uintptr_t address = 0;
  uint32_t count = 0;
  uint32_t width = 0;  // 1, 2 or 4 bytes. 0 if the object is no str.
};

// Every method checks for null and for the exact type, and gives nothing for anything else.
class ObjectReader {
 public:
  ObjectReader(const Python& python, Memory memory) : python_(python), memory_(memory) {}

  const Python& python() const { return python_; }
  const PythonLayout& layout() const { return python_.layout; }
  Memory memory() const { return memory_; }

  Object Reference(uintptr_t address) const { return memory_.Get(address) & ~kReferenceTags; }
  Object TypeOf(Object object) const { return object == 0 ? 0 : memory_.Get(object + kObjectType); }

  Object CellContent(Object cell) const {
    return TypeOf(cell) == python_.cell_type ? memory_.Get(cell + kCellContent) : 0;
  }

  // Below 2^60 in magnitude.
  std::optional<int64_t> Int(Object object) const {
    if (TypeOf(object) != python_.int_type) return std::nullopt;
    int64_t digits = memory_.Get<int64_t>(object + kObjectSize);  // Negative for a negative int.
    if (layout().minor >= 12) digits = (digits & 3) == 2 ? -(digits >> 3) : digits >> 3;
    if (digits < -2 || digits > 2) return std::nullopt;
    int64_t value = 0;
    for (int64_t i = std::abs(digits) - 1; i >= 0; --i) {
      value = value << 30 | memory_.Get<uint32_t>(object + kIntDigits + 4 * i);
    }
    return digits < 0 ? -value : value;
  }

  Characters CharactersOf(Object object, uint32_t max_count) const {
    constexpr uint8_t kCompact = 0x20;
    constexpr uint8_t kAscii = 0x40;
    if (TypeOf(object) != python_.text_type) return {};
    const auto state = memory_.Get<uint8_t>(object + kTextState);
    const uint32_t width = state >> 2 & 7;
    if ((state & kCompact) == 0 || (width != 1 && width != 2 && width != 4)) return {};
    const uint32_t count = std::min<uint64_t>(memory_.Get(object + kObjectSize), max_count);
    return {object + (state & kAscii ? layout().ascii_characters : layout().wide_characters), count,
            width};
  }

  // As UTF-8, cut between characters.
  std::string Encode(Characters characters, size_t max_bytes) const;
  std::optional<std::string> Text(Object object, size_t max_bytes) const;

  std::string Bytes(Object object) const;
  // Of a tuple or a list.
  std::optional<std::vector<Object>> Items(Object object) const;
  // Only with direct memory.
  std::optional<int64_t> Milliseconds(Object timedelta) const;

 private:
  const Python& python_;
  Memory memory_;
};

}  // namespace lockstep
