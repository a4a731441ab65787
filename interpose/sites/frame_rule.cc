// The unwinders apply these rules without telling what they are, so .eh_frame is read here. See
// section 6.4 of DWARF 5.
#include "interpose/sites/frame_rule.h"

#include <cstring>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

namespace lockstep {

struct FdeBases {
  uintptr_t text, data, function;
};
[[gnu::visibility("default")]] const uint8_t* FindFde(uintptr_t address,
                                                      FdeBases* bases) asm("_Unwind_Find_FDE");

namespace {

#if defined(__x86_64__)
constexpr uint64_t kFramePointerColumn = 6;
constexpr uint64_t kStackPointerColumn = 7;
#else
constexpr uint64_t kFramePointerColumn = 29;
constexpr uint64_t kStackPointerColumn = 31;
#endif

// One CIE or FDE.
class CfiRecord {
 public:
  explicit CfiRecord(const uint8_t* start) : at_(start) {
    const auto length = Fixed<uint32_t>();
    end_ = at_ + length;
  }

  const uint8_t* at() const { return at_; }
  bool is_done() const { return at_ >= end_; }
  void Skip(size_t bytes) { at_ += bytes; }

  template <typename T>
  T Fixed() {
    T value;
    std::memcpy(&value, std::exchange(at_, at_ + sizeof value), sizeof value);
    return value;
  }

  uint64_t Unsigned() { return Leb128().first; }
  int64_t Signed() {
    const auto [value, bits] = Leb128();
    const int spare = bits < 64 ? 64 - bits : 0;
    return static_cast<int64_t>(value << spare) >> spare;
  }

 private:
  std::pair<uint64_t, int> Leb128() {
    uint64_t value = 0;
    for (int bits = 0;; bits += 7) {
      const uint8_t byte = *at_++;
      value |= uint64_t{byte & 0x7fU} << bits % 64;
      if (byte < 0x80) return {value, bits + 7};
    }
  }

  const uint8_t* at_;
  const uint8_t* end_;
};

// 0 for an encoding of no fixed size.
size_t EncodedSize(uint8_t encoding) {
  constexpr uint8_t kSizes[] = {8, 0, 2, 4, 8, 0, 0, 0};
  constexpr uint8_t kAligned = 0x50;
  return encoding == kAligned ? 0 : kSizes[encoding & 7];
}

// Runs a function's instructions up to one address, following only the columns that lead on.
class CfiTable {
 public:
  FrameRule Find(uint64_t address) {
    FdeBases bases{};
    const uint8_t* found = FindFde(address, &bases);
    if (found == nullptr) return {};
    CfiRecord fde(found);
    const uint8_t* cie_pointer = fde.at();
    CfiRecord cie(cie_pointer - fde.Fixed<int32_t>());
    bytes_left_ = static_cast<int64_t>(address - bases.function);
    if (!ReadHeaders(cie, fde) || !Run(cie)) return {};
    initial_ = row_;
    return Run(fde) ? Rule() : FrameRule{};
  }

 private:
  struct Saved {
    enum How { kUnchanged, kAtOffset, kUndefined, kElsewhere } how = kUnchanged;
    int64_t offset = 0;
  };

  struct Row {
    std::optional<uint64_t> base;  // Empty for an expression.
    int64_t frame_size = 0;
    Saved return_address;
    Saved frame_pointer;
    Saved stack_pointer;
  };

  bool ReadHeaders(CfiRecord& cie, CfiRecord& fde) {
    cie.Skip(4);
    const auto version = cie.Fixed<uint8_t>();
    const std::string_view augmentation(reinterpret_cast<const char*>(cie.at()));
    if ((version != 1 && version != 3) || !augmentation.starts_with('z')) return false;
    cie.Skip(augmentation.size() + 1);
    code_unit_ = cie.Unsigned();
    data_unit_ = cie.Signed();
    return_column_ = version == 1 ? cie.Fixed<uint8_t>() : cie.Unsigned();
    const size_t length = cie.Unsigned();
    CfiRecord data = cie;
    cie.Skip(length);
    size_t address_size = sizeof(void*);
    for (const char letter : augmentation.substr(1)) {
      if (letter != 'L' && letter != 'P' && letter != 'R') return false;
      const size_t size = EncodedSize(data.Fixed<uint8_t>());
      if (size == 0) return false;
      if (letter == 'P') data.Skip(size);
      if (letter == 'R') address_size = size;
    }
    fde.Skip(2 * address_size);
    fde.Skip(fde.Unsigned());
    return true;
  }

  bool Run(CfiRecord& record) {
    while (!record.is_done() && bytes_left_ >= 0) {
      const auto opcode = record.Fixed<uint8_t>();
      const uint8_t operand = opcode & 0x3f;
      if (opcode >= 0xc0) {
        Restore(operand);
      } else if (opcode >= 0x80) {
        SaveAt(operand, record.Unsigned());
      } else if (opcode >= 0x40) {
        Advance(operand);
      } else if (!RunExtended(opcode, record)) {
        return false;
      }
    }
    return true;
  }

  bool RunExtended(uint8_t opcode, CfiRecord& record) {
    switch (opcode) {
      case 0x00:  // nop
      case 0x2d:  // AARCH64_negate_ra_state
        return true;
      case 0x02:  // advance_loc1
        return Advance(record.Fixed<uint8_t>());
      case 0x03:  // advance_loc2
        return Advance(record.Fixed<uint16_t>());
      case 0x04:  // advance_loc4
        return Advance(record.Fixed<uint32_t>());
      case 0x05:    // offset_extended
      case 0x11: {  // offset_extended_sf
        const uint64_t column = record.Unsigned();
        return SaveAt(column, opcode == 0x05 ? record.Unsigned() : record.Signed());
      }
      case 0x06:  // restore_extended
        return Restore(record.Unsigned());
      case 0x07:  // undefined
        return Set(record.Unsigned(), {Saved::kUndefined});
      case 0x08:  // same_value
        return Set(record.Unsigned(), {Saved::kUnchanged});
      case 0x09:  // register
        Set(record.Unsigned(), {Saved::kElsewhere});
        record.Unsigned();
        return true;
      case 0x0a:  // remember_state
        remembered_.push_back(row_);
        return true;
      case 0x0b:  // restore_state
        if (remembered_.empty()) return false;
        row_ = remembered_.back();
        remembered_.pop_back();
        return true;
      case 0x0c:  // def_cfa
        row_.base = record.Unsigned();
        [[fallthrough]];
      case 0x0e:  // def_cfa_offset
        row_.frame_size = static_cast<int64_t>(record.Unsigned());
        return true;
      case 0x0d:  // def_cfa_register
        row_.base = record.Unsigned();
        return true;
      case 0x0f:  // def_cfa_expression
        row_.base.reset();
        record.Skip(record.Unsigned());
        return true;
      case 0x10:  // expression
      case 0x16:  // val_expression
        Set(record.Unsigned(), {Saved::kElsewhere});
        record.Skip(record.Unsigned());
        return true;
      case 0x2e:  // GNU_args_size
        record.Unsigned();
        return true;
      default:
        return false;
    }
  }

  bool Advance(uint64_t units) {
    bytes_left_ -= static_cast<int64_t>(units * code_unit_);
    return true;
  }

  Saved Row::*MemberOf(uint64_t column) const {
    if (column == return_column_) return &Row::return_address;
    if (column == kFramePointerColumn) return &Row::frame_pointer;
    return column == kStackPointerColumn ? &Row::stack_pointer : nullptr;
  }

  bool Set(uint64_t column, Saved saved) {
    if (const auto member = MemberOf(column)) row_.*member = saved;
    return true;
  }

  bool SaveAt(uint64_t column, int64_t units) {
    return Set(column, {Saved::kAtOffset, units * data_unit_});
  }

  bool Restore(uint64_t column) {
    if (const auto member = MemberOf(column)) row_.*member = initial_.*member;
    return true;
  }

  FrameRule Rule() const {
    const auto& [base, frame_size, return_address, frame_pointer, stack_pointer] = row_;
    if (return_address.how == Saved::kUndefined) return {.kind = FrameRule::Kind::kOutermost};
    const int64_t apart =
        frame_pointer.how == Saved::kAtOffset ? frame_pointer.offset - return_address.offset : 0;
    if ((base != kStackPointerColumn && base != kFramePointerColumn) ||  // NOLINT(misc-redundant-*)
        return_address.how != Saved::kAtOffset || frame_pointer.how > Saved::kAtOffset ||
        stack_pointer.how != Saved::kUnchanged || !std::in_range<int32_t>(frame_size) ||
        !std::in_range<int32_t>(return_address.offset) || !std::in_range<int16_t>(apart)) {
      return {};
    }
    return {static_cast<int32_t>(frame_size), static_cast<int32_t>(return_address.offset),
            static_cast<int16_t>(apart),
            base == kStackPointerColumn ? FrameRule::Kind::kFromStackPointer
                                        : FrameRule::Kind::kFromFramePointer};
  }

  uint64_t code_unit_ = 0;
  int64_t data_unit_ = 0;
  uint64_t return_column_ = 0;
  int64_t bytes_left_ = 0;  // From the row's address to the one that is asked for.
  Row row_;
  Row initial_;
  std::vector<Row> remembered_;
};

}  // namespace

// The byte before a return address belongs to the call.
FrameRule RuleAt(uint64_t return_address) { return CfiTable().Find(return_address - 1); }

}  // namespace lockstep
