#include "collector/sources/dumps/document.h"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "collector/sources/dumps/bounds.h"
#include "proto/format.h"

namespace lockstep::dumps {

[[gnu::noinline]] void RefuseNesting() {
  throw InputError(fmt::format("is nested deeper than the limit of {} levels", kMaxDepth));
}

[[gnu::noinline]] void RefuseValues() {
  throw InputError(fmt::format("holds more than the limit of {} values; lower TORCH_FR_BUFFER_SIZE",
                               kMaxValues));
}

[[gnu::noinline]] void Document::RefuseRepeats() {
  throw InputError(
      fmt::format("repeats its values past the limit of {} times its size", kMaxReadsPerByte));
}

void Document::Reset(size_t file_bytes) {
  constexpr size_t kReadsOfSmallFile = size_t{1} << 16;
  values_.clear();
  links_.clear();
  copied_.clear();
  file_bytes_ = file_bytes;
  reads_left_ = kReadsOfSmallFile + kMaxReadsPerByte * file_bytes;
  cut_off = false;
  root = Add(Type::kNull);
}

Document::Id Document::Add(Type type, int64_t number) {
  if (values_.size() == kMaxValues) RefuseValues();
  Value& value = values_.emplace_back();
  value.type = type;
  value.number = number;
  return values_.size() - 1;
}

Document::Id Document::AddReal(double number) {
  const bool is_whole = std::abs(number) < 0x1p63 && number == std::trunc(number);
  return is_whole ? Add(Type::kInteger, static_cast<int64_t>(number)) : Add(Type::kFraction);
}

Document::Id Document::AddText(std::string_view text) {
  const Id id = Add(Type::kText);
  values_[id].text = text.data();
  values_[id].size = text.size();
  return id;
}

Document::Id Document::CopyText(std::string_view text) {
  // A file's strings are no longer than the file, so earlier copies never move.
  if (copied_.empty()) copied_.reserve(file_bytes_);
  copied_ += text;
  return AddText(std::string_view(copied_).substr(copied_.size() - text.size()));
}

void Document::Append(Id container, std::span<const Id> items) {
  if (items.empty()) return;
  if (items.size() > kMaxValues - links_.size()) RefuseValues();
  const uint32_t first = links_.size();
  uint32_t next = first;
  uint8_t deepest = 0;
  for (const Id item : items) {
    deepest = std::max(deepest, values_[item].depth);
    links_.emplace_back() = {item, ++next};
  }
  Value& value = values_[container];
  value.depth = std::max<uint8_t>(value.depth, deepest + 1);
  if (value.depth > kMaxDepth) RefuseNesting();
  (value.size == 0 ? value.links.first : links_[value.links.last].next) = first;
  value.links.last = next - 1;
  value.size += items.size();
}

std::optional<int64_t> Document::IntegerOf(Id id) {
  if (TypeOf(id) == Type::kInteger) return values_[id].number;
  const std::string_view text = TextOf(id);
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc{} && end == text.end() ? std::optional(number) : std::nullopt;
}

std::string_view Document::TextOf(Id id) {
  const Value& value = values_[id];
  if (value.type != Type::kText) return "";
  Charge(value.size);
  return {value.text, value.size};
}

}  // namespace lockstep::dumps
