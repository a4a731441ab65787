#include "interpose/sites/plain_values.h"

#include <cstdio>
#include <map>

#include "interpose/sites/labels.h"
#include "interpose/sites/python_dicts.h"
#include "interpose/sites/secrets.h"

namespace lockstep {
namespace {

constexpr int kRangeLength = 40;

// Not std::to_chars, whose tables would add 100 KB to every process.
std::string ShortestText(double number) {
  char text[32];
  for (int digits = 1; digits <= 17; ++digits) {
    std::snprintf(text, sizeof text, "%.*g", digits, number);
    if (std::strtod(text, nullptr) == number) break;
  }
  return text;
}

std::optional<PlainValue> PlainValueOf(const ObjectReader& reader, Object object) {
  const Memory memory = reader.memory();
  const auto plain = [](std::string text) { return PlainValue{.value = std::move(text)}; };
  const auto length = [](int64_t count) {
    return PlainValue{.value = std::to_string(count), .is_length = true};
  };
  if (const auto number = reader.Int(object)) return plain(std::to_string(*number));
  if (const auto text = reader.Text(object, kMaxLabelBytes + 1))
    return text->size() <= kMaxLabelBytes ? std::optional(plain("'" + *text + "'")) : std::nullopt;
  const std::string type = TypeName(reader, object);
  if (type == "NoneType") return plain("None");
  if (type == "float") return plain(ShortestText(memory.Get<double>(object + kFloatValue)));
  if (type == "bool")
    return plain(memory.Get<uint32_t>(object + kIntDigits) == 1 ? "True" : "False");
  if (type == "list" || type == "tuple" || type == "dict")
    return length(memory.Get<int64_t>(object + kObjectSize));
  if (type == "set") return length(memory.Get<int64_t>(object + kSetSize));
  const auto count = type == "range" ? reader.Int(memory.Get(object + kRangeLength)) : std::nullopt;
  return count ? std::optional(length(*count)) : std::nullopt;
}

}  // namespace

void AddPlainValues(const ObjectReader& reader, const RawFrame& frame, uint32_t index,
                    std::vector<PlainValue>& values) {
  // Another thread may free what a global or a cell holds.
  const ObjectReader careful(reader.python(),
                             reader.memory().guarded() ? reader.memory() : Memory::Guarded());
  const CodeObject code(reader, frame.code);
  const auto items =
      DictItems(careful, reader.Reference(frame.frame + reader.layout().frame_globals));
  const std::map<Object, Object> globals(items.begin(), items.end());
  for (const Variable variable : code.Variables()) {
    Object object = 0;
    if (variable.storage != Variable::Storage::kGlobals) {
      object = ValueInFrame(careful, frame.frame, variable);
    } else if (const auto global = globals.find(code.NameObjectOf(variable));
               global != globals.end()) {
      object = global->second;
    }
    std::optional<PlainValue> value = PlainValueOf(careful, object);
    if (!value) continue;
    value->frame = index;
    value->name = code.NameOf(variable);
    if (!IsSecretName(value->name)) values.push_back(std::move(*value));
  }
}

}  // namespace lockstep
