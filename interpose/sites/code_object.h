#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "interpose/sites/loop_scan.h"
#include "interpose/sites/python_objects.h"

namespace lockstep {

// Where a frame keeps one variable.
struct Variable {
  enum class Storage : uint8_t { kSlot, kCell, kNames, kGlobals };

  Storage storage = Storage::kSlot;
  uint32_t index = 0;  // Of the slot or, for the two dicts, into the code's names.

  bool operator==(const Variable&) const = default;
};

// A view of a code object.
class CodeObject {
 public:
  CodeObject(const ObjectReader& reader, Object code) : reader_(reader), code_(code) {}

  bool IsValid() const { return reader_.TypeOf(code_) == reader_.python().code_type; }
  std::string File() const;
  std::string Function() const;

  // Instructions are counted in units of two bytes. Gives nothing for a frame that has not begun,
  // which Python's own tracebacks leave out too, or for a position outside this code.
  std::optional<int> UnitAt(uintptr_t frame_position) const;
  // What a frame holds as its position when it is at this byte offset.
  uintptr_t PositionOf(int offset) const;
  uint32_t Line(int unit) const;
  std::vector<Loop> LoopsAround(int unit) const;

  // Nothing if the target's index is out of range.
  std::optional<Variable> VariableOf(const LoopTarget& target) const;
  std::vector<Variable> Arguments() const;
  // Its locals, and each name that it uses as if that were a global's. The first few of each.
  std::vector<Variable> Variables() const;
  // Whether it names this global or attribute.
  bool Uses(std::string_view name) const;
  // The key under which a global is stored.
  Object NameObjectOf(Variable variable) const;
  std::optional<Variable> FindLocal(std::string_view name) const;
  std::string NameOf(Variable variable) const;

  // Covers all that a site takes from this code. Needs direct memory, and allocates nothing.
  uint64_t Fingerprint() const;

 private:
  Object Member(int offset) const;
  int IntMember(int offset) const;
  size_t Count(int tuple_offset) const;
  Object Item(int tuple_offset, size_t index) const;
  size_t UnitCount() const;
  size_t SlotCount() const;
  Object SlotName(size_t slot) const;
  Variable VariableInSlot(uint32_t slot) const;
  std::string Bytecode() const;

  const ObjectReader& reader_;
  Object code_;
};

}  // namespace lockstep
