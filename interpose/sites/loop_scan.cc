#include "interpose/sites/loop_scan.h"

#include <algorithm>
#include <climits>
#include <map>

namespace lockstep {
namespace {

struct Instruction {
  Op op;
  uint32_t argument;
  int unit;
};

class Decoder {
 public:
  Decoder(const PythonLayout& layout, std::string_view bytecode)
      : layout_(layout), bytecode_(bytecode) {}

  int unit() const { return unit_; }
  bool done() const { return static_cast<size_t>(unit_) >= bytecode_.size() / 2; }

  Instruction Next() {
    uint32_t argument = 0;
    while (!done()) {
      const int unit = unit_;
      const auto opcode = static_cast<uint8_t>(bytecode_[2 * unit]);
      argument = argument << 8 | static_cast<uint8_t>(bytecode_[2 * unit + 1]);
      unit_ += 1 + layout_.cache_units[opcode];
      if (layout_.ops[opcode] != Op::kExtendedArg) return {layout_.ops[opcode], argument, unit};
    }
    return {Op::kOther, 0, unit_};
  }

 private:
  const PythonLayout& layout_;
  std::string_view bytecode_;
  int unit_ = 0;
};

// Reads the stores that consume the item which FOR_ITER has just pushed. It stops at a target that
// is not a plain name, such as `self.key`.
std::vector<LoopTarget> ReadTargets(Decoder decoder) {
  std::vector<LoopTarget> targets;
  for (int64_t values = 1; values > 0; --values) {
    const auto [op, argument, unit] = decoder.Next();
    switch (op) {
      case Op::kNop:
      case Op::kNotTaken:
        ++values;
        break;
      case Op::kUnpackSequence:
        values += argument;
        break;
      case Op::kUnpackEx:
        values += (argument & 0xff) + 1 + (argument >> 8);
        break;
      case Op::kPopTop:  // Stands for a store that the next one overwrites.
        break;
      case Op::kStoreFastStoreFast:
        targets.push_back({Op::kStoreFast, argument >> 4});
        targets.push_back({Op::kStoreFast, argument & 15});
        --values;
        break;
      case Op::kStoreFastLoadFast:
        targets.push_back({Op::kStoreFast, argument >> 4});
        return targets;
      case Op::kStoreFast:
      case Op::kStoreDeref:
      case Op::kStoreName:
      case Op::kStoreGlobal:
        targets.push_back({op, argument});
        break;
      default:
        return targets;
    }
  }
  return targets;
}

// The first unit that each exception handler protects, by the handler's own unit.
std::map<int, int> ProtectedStarts(std::string_view table) {
  const auto number = [&table] {  // Six bits to a byte, high ones first.
    uint32_t value = 0;
    for (bool more = true; more && !table.empty(); table.remove_prefix(1)) {
      value = value << 6 | (table.front() & 63);
      more = (table.front() & 64) != 0;
    }
    return static_cast<int>(value & INT_MAX);
  };
  std::map<int, int> starts;
  while (!table.empty()) {
    const int start = number();
    number();  // Length.
    const int handler = number();
    number();  // Stack depth.
    if (start < handler) starts.emplace(handler, start);
  }
  return starts;
}

// Handlers are moved to the end of the code, outside the span of the loops around their `try`.
// Returns where that `try` lies in the main part, or `unit` itself if it is in no handler.
int UnitInMainPart(const std::map<int, int>& starts, int unit) {
  while (!starts.empty() && unit >= starts.begin()->first) {
    unit = std::prev(starts.upper_bound(unit))->second;
  }
  return unit;
}

}  // namespace

std::vector<Loop> EnclosingLoops(const PythonLayout& layout, std::string_view bytecode,
                                 std::string_view exception_table, int unit) {
  const int main_unit = UnitInMainPart(ProtectedStarts(exception_table), unit);
  std::vector<Loop> loops;
  for (Decoder decoder(layout, bytecode); !decoder.done() && decoder.unit() < unit;) {
    const Instruction instruction = decoder.Next();
    if (instruction.op != Op::kForIter) continue;
    const int64_t body = decoder.unit();
    const int64_t end =
        body + (layout.minor == 9 ? instruction.argument / 2 : instruction.argument);
    const auto encloses = [&](int inner) { return inner >= body && inner < end; };
    if (encloses(unit) || encloses(main_unit)) {
      loops.push_back({instruction.unit, ReadTargets(decoder)});
    }
  }
  return loops;
}

}  // namespace lockstep
