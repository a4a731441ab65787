#include "interpose/sites/python_dicts.h"

#include <array>

#include "interpose/sites/utf8.h"

namespace lockstep {
namespace {

constexpr uint64_t kHasInlineValues = 1 << 2;
constexpr uint64_t kHasManagedDict = 1 << 4;
constexpr uint64_t kIsDict = 1 << 29;
// A guarded read may meet a freed table with any number for its size.
constexpr size_t kMaxDictEntries = 1 << 16;

uint64_t FlagsOf(const ObjectReader& reader, Object object) {
  const Object type = reader.TypeOf(object);
  return type == 0 ? 0 : reader.memory().Get(type + kTypeFlags);
}

// `keys` is CPython's _dictkeysobject: a head, an index, and entries that end in a key and a value.
// Instances share theirs, and keep `values` apart.
DictTable TableOfKeys(const ObjectReader& reader, uintptr_t keys, uintptr_t values) {
  if (keys == 0) return {};
  const auto head = reader.memory().Get<std::array<uint64_t, 5>>(keys);
  const int minor = reader.layout().minor;
  DictTable table;
  if (minor < 11) {
    const uint64_t slots = head[1];
    const size_t index_bytes = slots * (slots <= 0xff ? 1 : slots <= 0xffff ? 2 : 4);
    table = {.first_key = keys + 40 + index_bytes + 8, .key_stride = 24, .count = head[4]};
  } else {
    const size_t index_bytes = size_t{1} << (head[1] >> 8 & 63);
    const size_t hash_bytes = (head[1] >> 16 & 0xff) == 0 ? 8 : 0;
    table = {.first_key = keys + 32 + index_bytes + hash_bytes,
             .key_stride = 16 + hash_bytes,
             .count = head[3]};
  }
  table.count = std::min(table.count, kMaxDictEntries);
  table.first_value = values == 0 ? table.first_key + 8 : values + (minor >= 13 ? 8 : 0);
  table.value_stride = values == 0 ? table.key_stride : 8;
  return table;
}

bool Spells(const ObjectReader& reader, Object text, std::string_view name) {
  const Characters characters = reader.CharactersOf(text, name.size() + 1);
  if (characters.width != 1 || characters.count != name.size()) return false;
  for (size_t i = 0; i < name.size(); ++i) {
    if (reader.memory().Get<char>(characters.address + i) != name[i]) return false;
  }
  return true;
}

Object FindInTable(const ObjectReader& reader, const DictTable& table, std::string_view name) {
  Object found = 0;
  table.ForEach(reader.memory(), [&](Object key, Object value) {
    if (Spells(reader, key, name)) found = value;
    return found == 0;
  });
  return found;
}

}  // namespace

DictTable TableOfDict(const ObjectReader& reader, Object dict) {
  if ((FlagsOf(reader, dict) & kIsDict) == 0) return {};
  const Memory memory = reader.memory();
  return TableOfKeys(reader, memory.Get(dict + kDictKeys), memory.Get(dict + kDictValues));
}

DictTable TableOfAttributes(const ObjectReader& reader, Object instance) {
  if (instance == 0) return {};
  const Memory memory = reader.memory();
  const int minor = reader.layout().minor;
  const Object type = reader.TypeOf(instance);
  const uint64_t flags = FlagsOf(reader, instance);
  if (minor < 11 || (flags & kHasManagedDict) == 0) {
    const auto offset = memory.Get<int64_t>(type + kTypeDictOffset);
    return offset > 0 ? TableOfDict(reader, memory.Get(instance + offset)) : DictTable{};
  }
  // A managed dict's address lies before the object. Until somebody asks for the dict, there are
  // only values: behind a second address, behind the same one less one, or after the object.
  const uintptr_t dict = memory.Get(instance - 24);
  uintptr_t values = 0;
  if (minor == 11) values = memory.Get(instance - 32);
  if (minor == 12 && dict % 2 == 1) values = dict + 1;
  if (minor >= 13 && dict == 0 && (flags & kHasInlineValues) != 0)
    values = instance + memory.Get(type + kTypeSize);
  if (values == 0) return TableOfDict(reader, dict);
  return TableOfKeys(reader, memory.Get(type + reader.layout().type_shared_keys), values);
}

std::vector<std::pair<Object, Object>> DictItems(const ObjectReader& reader, Object dict) {
  std::vector<std::pair<Object, Object>> items;
  TableOfDict(reader, dict).ForEach(reader.memory(), [&](Object key, Object value) {
    items.emplace_back(key, value);
    return true;
  });
  return items;
}

Object DictItem(const ObjectReader& reader, Object dict, std::string_view name) {
  return FindInTable(reader, TableOfDict(reader, dict), name);
}

Object Attribute(const ObjectReader& reader, Object instance, std::string_view name) {
  return FindInTable(reader, TableOfAttributes(reader, instance), name);
}

std::string TypeName(const ObjectReader& reader, Object object) {
  constexpr size_t kLongest = 128;
  const Object type = reader.TypeOf(object);
  if (type == 0) return {};
  const uintptr_t address = reader.memory().Get(type + kTypeName);
  std::string name;
  while (name.size() < kLongest) {
    const auto letter = reader.memory().Get<char>(address + name.size());
    if (letter == '\0') break;
    name += letter;
  }
  return ValidUtf8(std::string_view(name).substr(name.rfind('.') + 1));
}

}  // namespace lockstep
