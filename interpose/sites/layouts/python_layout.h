// What differs between CPython versions. scripts/generate-python-layouts fills it in.
#pragma once

#include <array>
#include <cstdint>
#include <initializer_list>
#include <utility>

namespace lockstep {

// The instructions that loop targets are found by. Specialised forms count as their base.
enum class Op : uint8_t {
  kOther,
  kExtendedArg,
  kForIter,
  kInstrumentedInstruction,
  kInstrumentedLine,
  kNop,
  kNotTaken,
  kPopTop,
  kStoreDeref,
  kStoreFast,
  kStoreFastLoadFast,
  kStoreFastStoreFast,
  kStoreGlobal,
  kStoreName,
  kUnpackEx,
  kUnpackSequence,
};

constexpr std::array<Op, 256> OpTable(std::initializer_list<std::pair<uint8_t, Op>> known) {
  std::array<Op, 256> table{};
  for (const auto& [opcode, op] : known) table[opcode] = op;
  return table;
}

// Byte offsets, named for the structure and its member.
struct PythonLayout {
  static constexpr int kAbsent = -1;

  int minor = 0;

  int interpreter_threads = kAbsent;  // From 3.11 it moves between patch releases.
  int thread_next = kAbsent;
  int thread_handle = kAbsent;  // A pthread_t.
  int thread_frame = kAbsent;
  int thread_handled = kAbsent;  // Its stack of exceptions that are being handled.
  int handled_value = kAbsent;
  int handled_previous = kAbsent;
  int exception_traceback = kAbsent;
  int cframe_frame = kAbsent;  // A second step from thread_frame.

  int frame_object_frame = kAbsent;  // Before 3.11 the object is the frame.
  int frame_previous = kAbsent;
  int frame_code = kAbsent;
  int frame_position = kAbsent;  // An int of bytes (3.9), of units (3.10), then a pointer.
  int frame_owner = kAbsent;
  int frame_globals = kAbsent;
  int frame_names = kAbsent;  // The mapping that module and class bodies store to.
  int frame_slots = kAbsent;  // Fast locals and cells.

  int code_size = kAbsent;  // PyCode_Type's tp_basicsize, to check the interpreter against.
  int code_file = kAbsent;
  int code_name = kAbsent;
  int code_first_line = kAbsent;
  int code_arguments = kAbsent;
  int code_keyword_arguments = kAbsent;
  int code_bytecode = kAbsent;  // A bytes object before 3.11, then the instructions themselves.
  int code_line_table = kAbsent;
  int code_exception_table = kAbsent;  // Only where handlers are moved out of their loops.
  int code_first_traceable = kAbsent;
  int code_names = kAbsent;
  int code_slot_names = kAbsent;
  int code_slot_kinds = kAbsent;
  int code_cell_names = kAbsent;
  int code_free_names = kAbsent;
  int code_monitoring = kAbsent;
  int monitoring_lines = kAbsent;
  int monitoring_opcodes = kAbsent;

  int type_shared_keys = kAbsent;  // The names of its instances' attributes.
  int tuple_items = kAbsent;
  int ascii_characters = kAbsent;
  int wide_characters = kAbsent;

  std::array<Op, 256> ops{};
  std::array<uint8_t, 256> cache_units{};  // Inline cache entries after each opcode.
};

}  // namespace lockstep
