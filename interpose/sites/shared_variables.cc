#include "interpose/sites/shared_variables.h"

#include <atomic>
#include <cstring>

#include "interpose/sites/gil_pause.h"
#include "interpose/sites/python_dicts.h"

namespace lockstep {
namespace {

// The frame keeps the dict and the name alive, but nothing that the dict holds.
struct DictVariable {
  Object dict;
  Object name;  // Interned, so comparing addresses is enough.
  std::atomic_ref<uint16_t> last_position;
};

Object FindWhilePaused(const Python& python, const DictVariable& variable) {
  ssize_t position = variable.last_position.load(std::memory_order_relaxed);
  Object key = 0;
  Object value = 0;
  const auto next = [&] { return python.dict_next(variable.dict, &position, &key, &value) != 0; };
  if (next() && key == variable.name) return value;
  for (position = 0; next();) {
    if (key != variable.name) continue;
    variable.last_position.store(position - 1, std::memory_order_relaxed);
    return value;
  }
  return 0;
}

Object CopyWhilePaused(const ObjectReader& reader, Object value, ObjectCopy& copy) {
  size_t bytes = 0;
  if (const Characters text = reader.CharactersOf(value, kMaxLabelBytes); text.width != 0) {
    bytes = text.address - value + size_t{text.count} * text.width;
  } else if (const std::optional<int64_t> number = reader.Int(value)) {
    const int digits = (*number != 0) + (std::abs(*number) >> 30 != 0);
    bytes = kIntDigits + 4 * digits;
  } else {
    return 0;
  }
  std::memcpy(copy.bytes.data(), reinterpret_cast<const void*>(value), bytes);
  return reinterpret_cast<Object>(&copy);
}

// A value, and the address of the reference to it.
struct Binding {
  uintptr_t address = 0;
  Object value = 0;
};

Binding FindGuarded(const Python& python, const DictVariable& variable) {
  const DictTable table = TableOfDict({python, Memory::Guarded()}, variable.dict);
  // An instance's dict keeps its values elsewhere.
  if (table.first_value != table.first_key + 8) return {};
  const size_t words_each = table.key_stride / 8;
  const size_t count = std::min<size_t>(table.count, UINT16_MAX);
  const auto search = [&](size_t from, size_t to) -> Binding {
    std::array<Object, 3 * 64> words;
    for (size_t position = from; position < to;) {
      const size_t taken = std::min(to - position, words.size() / words_each);
      const uintptr_t address = table.first_key + 8 * words_each * position;
      const size_t bytes = 8 * (words_each * (taken - 1) + 2);
      if (CopyGuarded(address, words.data(), bytes) != bytes) break;
      for (size_t key = 0; key < taken * words_each; key += words_each, ++position) {
        if (words[key] != variable.name) continue;
        variable.last_position.store(position, std::memory_order_relaxed);
        return {address + 8 * (key + 1), words[key + 1]};
      }
    }
    return {};
  };
  const size_t last = variable.last_position.load(std::memory_order_relaxed);
  const Binding found = search(last, std::min(last + 1, count));
  return found.address != 0 ? found : search(0, count);
}

// The kernel does the reading, so memory that has been freed gives an error and not a crash.
Object CopyWhileOthersRun(Binding binding, ObjectCopy& copy) {
  copy = {};
  if (binding.value == 0 || CopyGuarded(binding.value, &copy, sizeof copy) == 0) return 0;
  // If it was rebound meanwhile, the copy may be of whatever took its place.
  const bool is_still_bound = Memory::Guarded().Get(binding.address) == binding.value;
  return is_still_bound ? reinterpret_cast<Object>(&copy) : 0;
}

}  // namespace

[[gnu::hot]] Object CopySharedValue(const Python& python, const RawFrame& frame, Variable variable,
                                    uint16_t& dict_position, ObjectCopy& copy) {
  const ObjectReader reader(python, Memory::Direct());
  const PythonLayout& layout = python.layout;
  if (variable.storage == Variable::Storage::kCell) {
    const Object cell = reader.Reference(frame.frame + layout.frame_slots + 8 * variable.index);
    if (reader.TypeOf(cell) != python.cell_type) return 0;
    const GilPause pause(python);
    const Object value = reader.CellContent(cell);
    return pause.holds() ? CopyWhilePaused(reader, value, copy)
                         : CopyWhileOthersRun({cell + kCellContent, value}, copy);
  }
  const bool is_global = variable.storage == Variable::Storage::kGlobals;
  const Object dict =
      reader.Reference(frame.frame + (is_global ? layout.frame_globals : layout.frame_names));
  if (reader.TypeOf(dict) != python.dict_type) return 0;
  const Object names = reader.Reference(frame.code + layout.code_names);
  const DictVariable in_dict{dict,
                             reader.Reference(names + layout.tuple_items + 8 * variable.index),
                             std::atomic_ref(dict_position)};
  const GilPause pause(python);
  return pause.holds() ? CopyWhilePaused(reader, FindWhilePaused(python, in_dict), copy)
                       : CopyWhileOthersRun(FindGuarded(python, in_dict), copy);
}

}  // namespace lockstep
