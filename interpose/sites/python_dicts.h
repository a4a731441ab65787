// Reads dicts and attributes from memory. Direct memory is safe only under a GilPause.
#pragma once

#include <string_view>
#include <utility>

#include "interpose/sites/python_objects.h"

namespace lockstep {

// Where a dict, or an instance without one, keeps its keys and values.
struct DictTable {
  uintptr_t first_key = 0;
  size_t key_stride = 0;
  uintptr_t first_value = 0;
  size_t value_stride = 0;
  size_t count = 0;  // Deleted entries too.

  // Calls `visit` with each key and value until it returns false. It allocates nothing.
  template <typename Visitor>
  void ForEach(Memory memory, Visitor visit) const {
    for (size_t i = 0; i < count; ++i) {
      const Object value = memory.Get(first_value + i * value_stride);
      if (value != 0 && !visit(memory.Get(first_key + i * key_stride), value)) return;
    }
  }
};

// Empty unless it is a dict, or of a subclass.
DictTable TableOfDict(const ObjectReader& reader, Object dict);
DictTable TableOfAttributes(const ObjectReader& reader, Object instance);

// In the order of insertion.
std::vector<std::pair<Object, Object>> DictItems(const ObjectReader& reader, Object dict);

// These take a short ASCII name, give 0 if it is absent, and allocate nothing.
Object DictItem(const ObjectReader& reader, Object dict, std::string_view name);
// One that the instance itself holds: no property runs, and its class is not searched.
Object Attribute(const ObjectReader& reader, Object instance, std::string_view name);

// "KeyError", without its module. Empty for null.
std::string TypeName(const ObjectReader& reader, Object object);

}  // namespace lockstep
