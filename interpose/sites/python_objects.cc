#include "interpose/sites/python_objects.h"

#include <cstring>
#include <string_view>

#include "interpose/sites/utf8.h"

namespace lockstep {
namespace {

// A guarded read may meet a freed object with any number for its size.
constexpr size_t kMaxObjectBytes = 4 << 20;

}  // namespace

std::string ObjectReader::Encode(Characters characters, size_t max_bytes) const {
  const std::string raw = memory_.Bytes(characters.address, characters.count * characters.width);
  std::string text;
  for (size_t i = 0; i < raw.size(); i += characters.width) {
    char32_t character = 0;
    std::memcpy(&character, &raw[i], characters.width);
    if (!AppendUtf8(text, character, max_bytes)) break;
  }
  return text;
}

std::optional<std::string> ObjectReader::Text(Object object, size_t max_bytes) const {
  const Characters characters = CharactersOf(object, max_bytes);
  if (characters.width == 0) return std::nullopt;
  return Encode(characters, max_bytes);
}

std::string ObjectReader::Bytes(Object object) const {
  if (TypeOf(object) != python_.bytes_type) return {};
  const size_t size = memory_.Get(object + kObjectSize);
  return size <= kMaxObjectBytes ? memory_.Bytes(object + kBytesData, size) : std::string();
}

std::optional<std::vector<Object>> ObjectReader::Items(Object object) const {
  const Object type = TypeOf(object);
  if (type != python_.tuple_type && type != python_.list_type) return std::nullopt;
  const size_t count = memory_.Get(object + kObjectSize);
  if (count > kMaxObjectBytes / sizeof(Object)) return std::nullopt;
  const uintptr_t first =
      type == python_.list_type ? memory_.Get(object + kListItems) : object + layout().tuple_items;
  std::vector<Object> items(count);
  for (size_t i = 0; i < count; ++i) items[i] = memory_.Get(first + i * sizeof(Object));
  return items;
}

std::optional<int64_t> ObjectReader::Milliseconds(Object timedelta) const {
  struct Fields {
    int32_t days, seconds, microseconds;
  };
  const Object type = TypeOf(timedelta);
  if (type == 0 ||
      memory_.Get<const char*>(type + kTypeName) != std::string_view("datetime.timedelta")) {
    return std::nullopt;
  }
  const auto fields = memory_.Get<Fields>(timedelta + kTimedeltaFields);
  return (int64_t{fields.days} * 86400 + fields.seconds) * 1000 + fields.microseconds / 1000;
}

}  // namespace lockstep
