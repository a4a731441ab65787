// The kernel tells only a blocked thread's sp and pc. libdw's own unwinder gives up at the first
// frame that needs rbp, which is any unoptimised function; this one can recover it.
#include "interpose/sites/slice_unwinder.h"

#include <dwarf.h>

#include <cstdlib>
#include <cstring>
#include <memory>
#include <optional>

#include "interpose/sites/stack.h"

namespace lockstep {
namespace {

// DWARF's numbers for x86-64.
constexpr int kFramePointer = 6;
constexpr int kStackPointer = 7;
constexpr int kReturnAddress = 16;

class Unwinder {
 public:
  Unwinder(ModuleMap& modules, const StackSlice& slice)
      : modules_(modules), slice_(slice), pc_(slice.pc), sp_(slice.sp) {}

  uint64_t pc() const { return pc_; }

  // Moves to the caller, if it can be established.
  bool Step() {
    const std::optional<ModuleMap::Place> place = modules_.Locate(pc_ - 1);
    Dwarf_Frame* rules = nullptr;
    if (!place ||
        dwarf_cfi_addrframe(place->module->CallFrameInformation(), place->address, &rules) != 0) {
      return false;
    }
    const std::unique_ptr<Dwarf_Frame, void (*)(void*)> owner(rules, std::free);
    const std::optional<uint64_t> base = FrameBase(rules, *place);
    if (!base || *base <= sp_) return false;
    const std::optional<uint64_t> caller = Saved(rules, kReturnAddress, *base, std::nullopt);
    if (!caller || modules_.MappingAt(*caller) == nullptr) return false;
    frame_pointer_ = Saved(rules, kFramePointer, *base, frame_pointer_);
    pc_ = *caller;
    sp_ = *base;
    return true;
  }

 private:
  std::optional<uint64_t> Word(uint64_t address) const {
    uint64_t word = 0;
    const uint64_t offset = address - slice_.sp;
    if (offset > slice_.bytes.size() || slice_.bytes.size() - offset < sizeof word) return {};
    std::memcpy(&word, &slice_.bytes[offset], sizeof word);
    return word;
  }

  // DWARF's canonical frame address: the caller's sp.
  std::optional<uint64_t> FrameBase(Dwarf_Frame* rules, const ModuleMap::Place& place) {
    Dwarf_Op* ops = nullptr;
    size_t count = 0;
    if (dwarf_frame_cfa(rules, &ops, &count) != 0 || count != 1 || ops->atom != DW_OP_bregx) {
      return {};
    }
    if (ops->number == kStackPointer) return sp_ + ops->number2;
    if (ops->number != kFramePointer) return {};
    return frame_pointer_ ? *frame_pointer_ + ops->number2 : SearchForFrameBase(place);
  }

  // The caller's value of a register. With no rule for it, it is `unchanged`.
  std::optional<uint64_t> Saved(Dwarf_Frame* rules, int number, uint64_t base,
                                std::optional<uint64_t> unchanged) const {
    Dwarf_Op storage[3];
    Dwarf_Op* ops = nullptr;
    size_t count = 0;
    if (dwarf_frame_register(rules, number, storage, &ops, &count) != 0) return {};
    if (count == 0) return unchanged;
    if (count != 2 || ops[0].atom != DW_OP_call_frame_cfa || ops[1].atom != DW_OP_plus_uconst) {
      return {};
    }
    return Word(base + ops[1].number);
  }

  // Looks up the stack for the return address of a direct call to the current function.
  std::optional<uint64_t> SearchForFrameBase(const ModuleMap::Place& place) {
    constexpr char kDirectCall = '\xe8';
    const auto function = place.module->FunctionAt(place.address, /*exported_only=*/false);
    if (!function) return {};
    for (uint64_t slot = sp_; const std::optional<uint64_t> word = Word(slot); slot += 8) {
      const std::optional<ModuleMap::Place> caller = modules_.Locate(*word);
      if (!caller || caller->module != place.module) continue;
      const std::string_view call = place.module->BytesAt(caller->address - 5, 5);
      if (!call.starts_with(kDirectCall)) continue;
      int32_t distance = 0;
      std::memcpy(&distance, &call[1], sizeof distance);
      if (caller->address + distance == function->address) return slot + 8;
    }
    return {};
  }

  ModuleMap& modules_;
  const StackSlice& slice_;
  uint64_t pc_;
  uint64_t sp_;
  std::optional<uint64_t> frame_pointer_;
};

#ifdef __x86_64__
constexpr bool kKnowsRegisters = true;
#else
constexpr bool kKnowsRegisters = false;
#endif

}  // namespace

std::vector<uint64_t> UnwindSlice(ModuleMap& modules, const StackSlice& slice) {
  if (slice.pc == 0) return {};
  std::vector<uint64_t> addresses{slice.pc};
  Unwinder unwinder(modules, slice);
  while (kKnowsRegisters && addresses.size() < kMaxNativeFrames && unwinder.Step()) {
    addresses.push_back(unwinder.pc());
  }
  return addresses;
}

}  // namespace lockstep
