// The kernel tells only a blocked thread's sp and pc. libdw's own unwinder gives up at the first
// frame that needs another register. On x86-64 that is rbp, in any unoptimised function and on some
// systems all of libc. On aarch64 it is x29, or x30 in a function that calls no other. This one
// recovers from both.
#include "interpose/sites/slice_unwinder.h"

#include <dwarf.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <optional>

#include "interpose/sites/architecture.h"
#include "interpose/sites/stack.h"

namespace lockstep {
namespace {

// DWARF's numbers.
constexpr int kFramePointer = kIsArm ? 29 : 6;
constexpr int kStackPointer = kIsArm ? 31 : 7;
constexpr int kReturnAddress = kIsArm ? 30 : 16;

constexpr char kDirectCall = '\xe8';

// How far below the frame's base a register is saved. 0 if it is not, nothing for an unusual rule.
std::optional<uint64_t> SavedDepth(Dwarf_Frame* rules, int number) {
  Dwarf_Op storage[3];
  Dwarf_Op* ops = nullptr;
  size_t count = 0;
  if (dwarf_frame_register(rules, number, storage, &ops, &count) != 0) return {};
  if (count == 0) return 0;
  if (count != 2 || ops[0].atom != DW_OP_call_frame_cfa || ops[1].atom != DW_OP_plus_uconst) {
    return {};
  }
  return -ops[1].number;
}

// What the last prologue in `code` subtracts from rsp after it has set rbp.
std::optional<uint64_t> ReservedBytes(std::string_view code) {
  constexpr std::string_view kSetFramePointer = "\x48\x89\xe5";
  constexpr std::string_view kSubtractByte = "\x48\x83\xec";
  constexpr std::string_view kSubtractWord = "\x48\x81\xec";
  constexpr size_t kMaxPrologueBytes = 64;
  const size_t start = code.rfind(kSetFramePointer);
  if (start == std::string_view::npos) return {};
  for (code = code.substr(start, kMaxPrologueBytes); !code.empty(); code.remove_prefix(1)) {
    if (!code.starts_with(kSubtractByte) && !code.starts_with(kSubtractWord)) continue;
    uint32_t bytes = 0;
    code.copy(reinterpret_cast<char*>(&bytes), code.starts_with(kSubtractByte) ? 1 : 4, 3);
    return bytes;
  }
  return 0;
}

// `code` is eight bytes, or empty.
bool EndsWithCall(std::string_view code) {
  if (code.empty()) return false;
  const auto is_indirect_call = [code](size_t length) {
    return code[8 - length] == '\xff' && (code[9 - length] & 0x38) == 0x10;
  };
  constexpr size_t kLengths[] = {2, 3, 4, 6, 7};
  return code[3] == kDirectCall ||
         std::any_of(std::begin(kLengths), std::end(kLengths), is_indirect_call);
}

// `code` is one instruction, or empty. The calls are BL and BLR.
bool IsArmCall(std::string_view code) {
  uint32_t instruction = 0;
  code.copy(reinterpret_cast<char*>(&instruction), sizeof instruction);
  return (instruction & 0xfc000000) == 0x94000000 || (instruction & 0xfffffc1f) == 0xd63f0000;
}

class Unwinder {
 public:
  Unwinder(ModuleMap& modules, const StackSlice& slice)
      : modules_(modules), slice_(slice), pc_(slice.pc), sp_(slice.sp) {}

  uint64_t pc() const { return pc_; }

  // Moves to the caller, if it can be established.
  bool Step() {
    const std::optional<ModuleMap::Mapped> place = modules_.Locate(pc_ - 1);
    Dwarf_Frame* rules = nullptr;
    if (!place ||
        dwarf_cfi_addrframe(place->module->CallFrameInformation(), place->address, &rules) != 0) {
      return false;
    }
    const std::unique_ptr<Dwarf_Frame, void (*)(void*)> owner(rules, std::free);
    const std::optional<uint64_t> base = FrameBase(rules, *place);
    if (kIsArm && !frame_pointer_ && (!base || SavedDepth(rules, kReturnAddress) == 0)) {
      return StepByFrameRecord();
    }
    if (!base || *base <= sp_) return false;
    const uint64_t caller =
        WithoutSignature(Saved(rules, kReturnAddress, *base, std::nullopt).value_or(0));
    if (modules_.MappingAt(caller) == nullptr) return false;
    frame_pointer_ = Saved(rules, kFramePointer, *base, frame_pointer_);
    pc_ = caller;
    sp_ = *base;
    knows_sp_ = true;
    return true;
  }

 private:
  // What a function on aarch64 saves side by side, and points x29 at.
  struct FrameRecord {
    uint64_t next;
    uint64_t return_address;
  };

  std::optional<uint64_t> Word(uint64_t address) const {
    uint64_t word = 0;
    const uint64_t offset = address - slice_.sp;
    if (offset > slice_.bytes.size() || slice_.bytes.size() - offset < sizeof word) return {};
    std::memcpy(&word, &slice_.bytes[offset], sizeof word);
    return word;
  }

  // DWARF's canonical frame address: the caller's sp.
  std::optional<uint64_t> FrameBase(Dwarf_Frame* rules, const ModuleMap::Mapped& place) {
    if (!knows_sp_) {
      const uint64_t depth = SavedDepth(rules, kFramePointer).value_or(0);
      return frame_pointer_ && depth != 0 ? std::optional(*frame_pointer_ + depth) : std::nullopt;
    }
    Dwarf_Op* ops = nullptr;
    size_t count = 0;
    if (dwarf_frame_cfa(rules, &ops, &count) != 0 || count != 1 || ops->atom != DW_OP_bregx) {
      return {};
    }
    if (ops->number == kStackPointer) return sp_ + ops->number2;
    if (ops->number != kFramePointer) return {};
    if (frame_pointer_) return *frame_pointer_ + ops->number2;
    if (kIsArm) return {};
    const std::optional<uint64_t> base = BaseFromPrologue(rules, place);
    return base ? base : SearchForFrameBase(place);
  }

  // The caller's value of a register. With no rule for it, it is `unchanged`.
  std::optional<uint64_t> Saved(Dwarf_Frame* rules, int number, uint64_t base,
                                std::optional<uint64_t> unchanged) const {
    const std::optional<uint64_t> depth = SavedDepth(rules, number);
    if (!depth) return {};
    return *depth == 0 ? unchanged : Word(base - *depth);
  }

  // A frame of fixed size is its saved registers and what its prologue reserves.
  std::optional<uint64_t> BaseFromPrologue(Dwarf_Frame* rules, const ModuleMap::Mapped& place) {
    constexpr uint64_t kMaxDistance = 4096;
    const uint64_t distance = std::min(place.address, kMaxDistance);
    const std::optional<uint64_t> reserved =
        ReservedBytes(place.module->BytesAt(place.address - distance, distance));
    if (!reserved) return {};
    uint64_t pushed = 0;
    for (int number = 0; number <= kReturnAddress; ++number) {
      pushed = std::max(pushed, SavedDepth(rules, number).value_or(0));
    }
    const uint64_t base = sp_ + *reserved + pushed;
    const std::optional<ModuleMap::Mapped> caller = modules_.Locate(Word(base - 8).value_or(0));
    if (!caller || !EndsWithCall(caller->module->BytesAt(caller->address - 8, 8))) return {};
    return base;
  }

  // For any other frame, looks up the stack for the return address of a direct call to it.
  std::optional<uint64_t> SearchForFrameBase(const ModuleMap::Mapped& place) {
    const auto function = place.module->FunctionAt(place.address, /*exported_only=*/false);
    if (!function) return {};
    for (uint64_t slot = sp_; const std::optional<uint64_t> word = Word(slot); slot += 8) {
      const std::optional<ModuleMap::Mapped> caller = modules_.Locate(*word);
      if (!caller || caller->module != place.module) continue;
      const std::string_view call = place.module->BytesAt(caller->address - 5, 5);
      if (!call.starts_with(kDirectCall)) continue;
      int32_t distance = 0;
      std::memcpy(&distance, &call[1], sizeof distance);
      if (caller->address + distance == function->address) return slot + 8;
    }
    return {};
  }

  std::optional<FrameRecord> RecordAt(uint64_t slot) {
    const FrameRecord record{Word(slot).value_or(0), WithoutSignature(Word(slot + 8).value_or(0))};
    if (record.next != 0 && record.next <= slot) return {};
    const std::optional<ModuleMap::Mapped> caller = modules_.Locate(record.return_address);
    if (!caller || !IsArmCall(caller->module->BytesAt(caller->address - 4, 4))) return {};
    return record;
  }

  // Goes on from the nearest record that leads to another. If this function has left its return
  // address in x30, that is its caller's record, and the caller is missing from the stack.
  bool StepByFrameRecord() {
    for (uint64_t slot = sp_; Word(slot); slot += 8) {
      const std::optional<FrameRecord> record = RecordAt(slot);
      if (!record || !RecordAt(record->next)) continue;
      pc_ = record->return_address;
      frame_pointer_ = record->next;
      sp_ = slot;
      knows_sp_ = false;
      return true;
    }
    return false;
  }

  ModuleMap& modules_;
  const StackSlice& slice_;
  uint64_t pc_;
  uint64_t sp_;
  bool knows_sp_ = true;  // Otherwise the real one is somewhere above.
  std::optional<uint64_t> frame_pointer_;
};

}  // namespace

std::vector<uint64_t> UnwindSlice(ModuleMap& modules, const StackSlice& slice) {
  if (slice.pc == 0) return {};
  std::vector<uint64_t> addresses{slice.pc};
  Unwinder unwinder(modules, slice);
  while (addresses.size() < kMaxNativeFrames && unwinder.Step()) {
    addresses.push_back(unwinder.pc());
  }
  return addresses;
}

}  // namespace lockstep
