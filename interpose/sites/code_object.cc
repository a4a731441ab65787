#include "interpose/sites/code_object.h"

#include <climits>

#include "interpose/sites/hash.h"
#include "interpose/sites/line_table.h"

namespace lockstep {
namespace {

constexpr size_t kMaxNameBytes = 128;
constexpr size_t kMaxUnits = 1 << 20;  // Longer code is not scanned for loops.
constexpr int kMaxArguments = 64;
constexpr size_t kMaxVariables = 256;

// While a debugger or coverage traces a code object, the first opcode of each line is replaced,
// and the original kept in a table. Later patch releases begin the table with the size of an entry;
// earlier ones have two-byte entries, of which the first is zero.
uint8_t OpcodeUnderLine(Memory memory, uintptr_t table, size_t unit) {
  if (table == 0) return 0;
  const auto entry_size = memory.Get<uint8_t>(table);
  return memory.Get<uint8_t>(entry_size == 0 ? table + 2 * unit : table + 1 + entry_size * unit);
}

}  // namespace

Object CodeObject::Member(int offset) const {
  return offset == PythonLayout::kAbsent ? 0 : reader_.memory().Get(code_ + offset);
}

int CodeObject::IntMember(int offset) const {
  return offset == PythonLayout::kAbsent ? 0 : reader_.memory().Get<int>(code_ + offset);
}

size_t CodeObject::Count(int tuple_offset) const {
  const Object tuple = Member(tuple_offset);
  return tuple == 0 ? 0 : reader_.memory().Get<uint32_t>(tuple + kObjectSize);
}

Object CodeObject::Item(int tuple_offset, size_t index) const {
  if (index >= Count(tuple_offset)) return 0;
  return reader_.memory().Get(Member(tuple_offset) + reader_.layout().tuple_items + 8 * index);
}

std::string CodeObject::File() const {
  return reader_.Text(Member(reader_.layout().code_file), PATH_MAX).value_or("");
}

std::string CodeObject::Function() const {
  return reader_.Text(Member(reader_.layout().code_name), kMaxNameBytes).value_or("");
}

size_t CodeObject::UnitCount() const {
  const PythonLayout& layout = reader_.layout();
  if (layout.minor >= 11) return reader_.memory().Get(code_ + kObjectSize);
  return reader_.memory().Get(Member(layout.code_bytecode) + kObjectSize) / 2;
}

std::optional<int> CodeObject::UnitAt(uintptr_t frame_position) const {
  const PythonLayout& layout = reader_.layout();
  int64_t unit = static_cast<int32_t>(frame_position);
  if (layout.minor == 9) unit /= 2;
  if (layout.minor >= 11) unit = static_cast<int64_t>(frame_position - PositionOf(0)) / 2;
  if (unit < IntMember(layout.code_first_traceable) || static_cast<size_t>(unit) >= UnitCount()) {
    return std::nullopt;
  }
  return unit;
}

uintptr_t CodeObject::PositionOf(int offset) const {
  const PythonLayout& layout = reader_.layout();
  if (layout.minor >= 11) return code_ + layout.code_bytecode + offset;
  return layout.minor == 9 ? offset : offset / 2;
}

uint32_t CodeObject::Line(int unit) const {
  const PythonLayout& layout = reader_.layout();
  return LineAt(layout.minor, reader_.Bytes(Member(layout.code_line_table)),
                IntMember(layout.code_first_line), unit);
}

std::string CodeObject::Bytecode() const {
  const PythonLayout& layout = reader_.layout();
  const Memory memory = reader_.memory();
  const size_t units = UnitCount();
  if (units > kMaxUnits) return {};
  if (layout.minor < 11) return reader_.Bytes(Member(layout.code_bytecode));

  std::string bytecode = memory.Bytes(code_ + layout.code_bytecode, 2 * units);
  const uintptr_t monitoring = Member(layout.code_monitoring);
  if (monitoring == 0) return bytecode;
  // Another thread may be filling these tables in, so they are read with care.
  const Memory careful = memory.WithGuards();
  const uintptr_t lines = memory.Get(monitoring + layout.monitoring_lines);
  const uintptr_t opcodes = memory.Get(monitoring + layout.monitoring_opcodes);
  for (size_t unit = 0; unit < bytecode.size() / 2;) {
    auto opcode = static_cast<uint8_t>(bytecode[2 * unit]);
    if (layout.ops[opcode] == Op::kInstrumentedLine) opcode = OpcodeUnderLine(careful, lines, unit);
    if (layout.ops[opcode] == Op::kInstrumentedInstruction) {
      opcode = careful.Get<uint8_t>(opcodes + unit);
    }
    if (opcode == 0) return {};  // Where later instructions begin is unknown.
    bytecode[2 * unit] = static_cast<char>(opcode);
    unit += 1 + layout.cache_units[opcode];
  }
  return bytecode;
}

std::vector<Loop> CodeObject::LoopsAround(int unit) const {
  const PythonLayout& layout = reader_.layout();
  return EnclosingLoops(layout, Bytecode(), reader_.Bytes(Member(layout.code_exception_table)),
                        unit);
}

// Before 3.11 the names of a frame's slots are in three tuples: locals, cells, free variables.
size_t CodeObject::SlotCount() const {
  const PythonLayout& layout = reader_.layout();
  return Count(layout.code_slot_names) + Count(layout.code_cell_names) +
         Count(layout.code_free_names);
}

Object CodeObject::SlotName(size_t slot) const {
  const PythonLayout& layout = reader_.layout();
  for (const int names : {layout.code_slot_names, layout.code_cell_names, layout.code_free_names}) {
    const size_t count = Count(names);
    if (slot < count) return Item(names, slot);
    slot -= count;
  }
  return 0;
}

Variable CodeObject::VariableInSlot(uint32_t slot) const {
  const PythonLayout& layout = reader_.layout();
  if (layout.minor >= 11) {
    constexpr uint8_t kCellOrFree = 0xc0;
    const auto kind =
        reader_.memory().Get<uint8_t>(Member(layout.code_slot_kinds) + kBytesData + slot);
    return {kind & kCellOrFree ? Variable::Storage::kCell : Variable::Storage::kSlot, slot};
  }
  const uint32_t locals = Count(layout.code_slot_names);
  if (slot >= locals) return {Variable::Storage::kCell, slot};
  // An argument that a closure captures has moved to the cell of the same name.
  const Object name = SlotName(slot);
  const uint32_t cells = std::min<size_t>(Count(layout.code_cell_names), UINT8_MAX);
  for (uint32_t cell = 0; cell < cells; ++cell) {
    if (Item(layout.code_cell_names, cell) == name)
      return {Variable::Storage::kCell, locals + cell};
  }
  return {Variable::Storage::kSlot, slot};
}

std::optional<Variable> CodeObject::VariableOf(const LoopTarget& target) const {
  const PythonLayout& layout = reader_.layout();
  if (target.store == Op::kStoreName || target.store == Op::kStoreGlobal) {
    if (target.index >= Count(layout.code_names)) return std::nullopt;
    const bool global = target.store == Op::kStoreGlobal;
    return Variable{global ? Variable::Storage::kGlobals : Variable::Storage::kNames, target.index};
  }
  const bool cell = target.store == Op::kStoreDeref;
  const uint32_t slot =
      target.index + (cell && layout.minor < 11 ? Count(layout.code_slot_names) : 0);
  if (slot >= SlotCount()) return std::nullopt;
  return Variable{cell ? Variable::Storage::kCell : Variable::Storage::kSlot, slot};
}

std::vector<Variable> CodeObject::Arguments() const {
  const PythonLayout& layout = reader_.layout();
  const int64_t count =
      int64_t{IntMember(layout.code_arguments)} + IntMember(layout.code_keyword_arguments);
  std::vector<Variable> arguments;
  for (int slot = 0; slot < count && slot < kMaxArguments; ++slot) {
    arguments.push_back(VariableInSlot(slot));
  }
  return arguments;
}

std::vector<Variable> CodeObject::Variables() const {
  std::vector<Variable> variables;
  for (uint32_t slot = 0; slot < std::min(SlotCount(), kMaxVariables); ++slot) {
    // Before 3.11, an argument that a closure captures has two slots.
    const Variable variable = VariableInSlot(slot);
    if (variable.index == slot) variables.push_back(variable);
  }
  for (uint32_t name = 0; name < std::min(Count(reader_.layout().code_names), kMaxVariables);
       ++name)
    variables.push_back({Variable::Storage::kGlobals, name});
  return variables;
}

bool CodeObject::Uses(std::string_view name) const {
  const int names = reader_.layout().code_names;
  for (size_t i = 0; i < std::min<size_t>(Count(names), UINT16_MAX); ++i) {
    if (reader_.Text(Item(names, i), kMaxNameBytes) == name) return true;
  }
  return false;
}

std::optional<Variable> CodeObject::FindLocal(std::string_view name) const {
  const size_t slots = std::min<size_t>(SlotCount(), UINT16_MAX);
  for (uint32_t slot = 0; slot < slots; ++slot) {
    if (reader_.Text(SlotName(slot), kMaxNameBytes) == name) return VariableInSlot(slot);
  }
  return std::nullopt;
}

Object CodeObject::NameObjectOf(Variable variable) const {
  const bool in_slot =
      variable.storage == Variable::Storage::kSlot || variable.storage == Variable::Storage::kCell;
  return in_slot ? SlotName(variable.index) : Item(reader_.layout().code_names, variable.index);
}

std::string CodeObject::NameOf(Variable variable) const {
  return reader_.Text(NameObjectOf(variable), kMaxNameBytes).value_or("");
}

uint64_t CodeObject::Fingerprint() const {
  const PythonLayout& layout = reader_.layout();
  uint64_t hash = Mix(UnitCount(), IntMember(layout.code_first_line));
  hash = Mix(hash, IntMember(layout.code_arguments), IntMember(layout.code_keyword_arguments));
  const auto add_range = [&hash](uintptr_t address, size_t size) {
    hash = MixBytes(hash, {reinterpret_cast<const char*>(address), size});
  };
  const auto add_text = [&](Object text) {
    const Characters characters = reader_.CharactersOf(text, PATH_MAX);
    add_range(characters.address, characters.count * characters.width);
  };
  const auto add_bytes = [&](int offset) {
    if (const Object bytes = Member(offset); bytes != 0) {
      add_range(bytes + kBytesData, reader_.memory().Get(bytes + kObjectSize));
    }
  };
  add_text(Member(layout.code_file));
  add_text(Member(layout.code_name));
  add_bytes(layout.code_line_table);
  add_bytes(layout.code_slot_kinds);
  // Later bytecode changes as it runs, but its line table gives every instruction's columns.
  if (layout.minor < 11) add_bytes(layout.code_bytecode);
  for (const int names : {layout.code_names, layout.code_slot_names, layout.code_cell_names,
                          layout.code_free_names}) {
    const size_t count = Count(names);
    hash = Mix(hash, count);
    for (size_t i = 0; i < count; ++i) add_text(Item(names, i));
  }
  return hash;
}

}  // namespace lockstep
