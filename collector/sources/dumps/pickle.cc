// Reads the opcodes of pickle protocols 2 to 5 that make plain data. Those that import, call or
// build an object are refused, so nothing in a file is ever executed.
#include <fmt/core.h>

#include <bit>
#include <cstring>
#include <span>

#include "collector/sources/dumps/bounds.h"
#include "collector/sources/dumps/document.h"
#include "proto/format.h"

namespace lockstep::dumps {
namespace {

using Id = Document::Id;
using Type = Document::Type;

// Named as in Python's pickletools.
enum Opcode : uint8_t {
  kMark = '(',
  kEmptyTuple = ')',
  kStop = '.',
  kBinFloat = 'G',
  kBinInt = 'J',
  kBinInt1 = 'K',
  kBinInt2 = 'M',
  kNone = 'N',
  kBinUnicode = 'X',
  kEmptyList = ']',
  kAppend = 'a',
  kAppends = 'e',
  kBinGet = 'h',
  kLongBinGet = 'j',
  kBinPut = 'q',
  kLongBinPut = 'r',
  kSetItem = 's',
  kTuple = 't',
  kSetItems = 'u',
  kEmptyDict = '}',
  kProto = 0x80,
  kTuple1 = 0x85,
  kTuple2 = 0x86,
  kTuple3 = 0x87,
  kNewTrue = 0x88,
  kNewFalse = 0x89,
  kLong1 = 0x8a,
  kShortBinUnicode = 0x8c,
  kMemoize = 0x94,
  kFrame = 0x95,
};

struct CutOff {};

[[noreturn, gnu::noinline]] void RefuseDamage(size_t at) {
  throw InputError(fmt::format("is damaged at byte {}; copy it again", at));
}

[[noreturn, gnu::noinline]] void RefuseOpcode(uint8_t opcode, size_t at) {
  throw InputError(
      fmt::format("is damaged, or holds more than plain data (opcode {:#04x} at byte {}); lockstep "
                  "executes nothing in a pickle",
                  opcode, at));
}

class Unpickler {
 public:
  Unpickler(std::string_view bytes, Document& document) : bytes_(bytes), document_(document) {}

  void Run() {
    try {
      while (Step()) {
      }
      if (stack_.size() != 1 || !marks_.empty()) Damaged();
    } catch (const CutOff&) {
      document_.cut_off = true;
      for (; !marks_.empty(); marks_.pop_back()) {
        const size_t first = marks_.back();
        if (first > 0 && document_.IsContainer(stack_[first - 1]))
          MoveInto(stack_[first - 1], first);
      }
    }
    if (!stack_.empty()) document_.root = stack_.front();
  }

 private:
  bool Step() {
    switch (const uint8_t opcode = Number(1)) {
      case kStop:
        return false;
      case kProto:
        Take(1);
        break;
      case kFrame:
        Take(8);
        break;
      case kMark:
        if (marks_.size() == kMaxDepth) RefuseNesting();
        marks_.push_back(stack_.size());
        break;
      case kNone:
        Push(document_.Add(Type::kNull));
        break;
      case kNewTrue:
      case kNewFalse:
        Push(document_.Add(Type::kFlag, opcode == kNewTrue ? 1 : 0));
        break;
      case kBinInt1:
        PushInteger(Number(1));
        break;
      case kBinInt2:
        PushInteger(Number(2));
        break;
      case kBinInt:
        PushInteger(static_cast<int32_t>(Number(4)));
        break;
      case kLong1:
        PushLong(Number(1));
        break;
      case kBinFloat:
        Push(document_.AddReal(std::bit_cast<double>(__builtin_bswap64(Number(8)))));
        break;
      case kShortBinUnicode:
        Push(document_.AddText(Take(Number(1))));
        break;
      case kBinUnicode:
        Push(document_.AddText(Take(Number(4))));
        break;
      case kEmptyList:
      case kEmptyTuple:
        Push(document_.Add(Type::kList));
        break;
      case kEmptyDict:
        Push(document_.Add(Type::kMap));
        break;
      case kTuple1:
      case kTuple2:
      case kTuple3:
        MakeTuple(Last(opcode - kTuple1 + 1));
        break;
      case kTuple:
        MakeTuple(PopMark());
        break;
      case kAppend:
        Fill(Type::kList, Last(1));
        break;
      case kAppends:
        Fill(Type::kList, PopMark());
        break;
      case kSetItem:
        Fill(Type::kMap, Last(2));
        break;
      case kSetItems:
        Fill(Type::kMap, PopMark());
        break;
      case kBinPut:
        Remember(Number(1));
        break;
      case kLongBinPut:
        Remember(Number(4));
        break;
      case kMemoize:
        Remember(memo_.size());
        break;
      case kBinGet:
        Recall(Number(1));
        break;
      case kLongBinGet:
        Recall(Number(4));
        break;
      default:
        RefuseOpcode(opcode, at_ - 1);
    }
    return true;
  }

  [[noreturn]] void Damaged() const { RefuseDamage(at_ - 1); }

  std::string_view Take(size_t count) {
    if (count > bytes_.size() - at_) throw CutOff{};
    at_ += count;
    return {bytes_.data() + at_ - count, count};
  }

  uint64_t Number(size_t width) {
    const std::string_view digits = Take(width);
    static_assert(std::endian::native == std::endian::little);
    uint64_t number = 0;
    std::memcpy(&number, digits.data(), width);
    return number;
  }

  void Push(Id id) {
    if (stack_.size() == kMaxValues) RefuseValues();
    stack_.push_back(id);
  }

  void PushInteger(int64_t number) { Push(document_.Add(Type::kInteger, number)); }

  void PushLong(size_t width) {
    if (width == 0) return PushInteger(0);
    if (width > sizeof(int64_t)) {
      Take(width);
      return Push(document_.Add(Type::kFraction));  // No field that is read may be so large.
    }
    const size_t spare = 64 - 8 * width;
    PushInteger(static_cast<int64_t>(Number(width) << spare) >> spare);
  }

  // Where the last `count` values begin on the stack.
  size_t Last(size_t count) const {
    if (stack_.size() < count + (marks_.empty() ? 0 : marks_.back())) Damaged();
    return stack_.size() - count;
  }

  size_t PopMark() {
    if (marks_.empty()) Damaged();
    const size_t first = marks_.back();
    marks_.pop_back();
    return first;
  }

  void MoveInto(Id container, size_t first) {
    document_.Append(container, std::span(stack_).subspan(first));
    stack_.resize(first);
  }

  void MakeTuple(size_t first) {
    const Id tuple = document_.Add(Type::kList);
    MoveInto(tuple, first);
    Push(tuple);
  }

  void Fill(Type type, size_t first) {
    if (first == 0 || document_.TypeOf(stack_[first - 1]) != type) Damaged();
    if (type == Type::kMap && (stack_.size() - first) % 2 != 0) Damaged();
    MoveInto(stack_[first - 1], first);
  }

  // Picklers number what they remember in order, so the memo never outgrows the values.
  void Remember(size_t index) {
    if (index > document_.size()) Damaged();
    while (index >= memo_.size()) memo_.push_back(0);
    memo_[index] = stack_[Last(1)];
  }

  void Recall(size_t index) {
    if (index >= memo_.size() || memo_[index] == 0) Damaged();
    Push(memo_[index]);
  }

  const std::string_view bytes_;
  Document& document_;
  size_t at_ = 0;
  std::vector<Id> stack_;
  std::vector<size_t> marks_;
  std::vector<Id> memo_;  // 0 where nothing is remembered.
};

}  // namespace

// Flattened, so that each opcode reads a number of known width, with its place in a register.
[[gnu::flatten]] void ParsePickle(std::string_view bytes, Document& document) {
  document.Reset(bytes.size());
  Unpickler(bytes, document).Run();
}

}  // namespace lockstep::dumps
