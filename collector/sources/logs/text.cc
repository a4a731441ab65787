#include "collector/sources/logs/text.h"

#include <google/protobuf/stubs/common.h>

#include "collector/sources/logs/bounds.h"

namespace lockstep::logs {

std::string_view Trimmed(std::string_view text) {
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(" \t")));
  return text.substr(0, text.find_last_not_of(" \t") + 1);
}

std::string_view After(std::string_view text, std::string_view part) {
  const size_t at = text.find(part);
  return at == text.npos ? "" : text.substr(at + part.size());
}

std::string Kept(std::string_view text) {
  size_t length = std::min(text.size(), kMaxTextBytes);
  while (length > 0 && length < text.size() && (text[length] & 0xc0) == 0x80) --length;
  std::string kept(text.substr(0, length));
  if (!google::protobuf::internal::IsStructurallyValidUTF8(kept)) {
    for (char& byte : kept) byte = (byte & 0x80) != 0 ? '?' : byte;
  }
  return length < text.size() ? kept + "..." : kept;
}

Ranks ParseRanks(std::string_view list) {
  Ranks ranks;
  for (Rank first = 0; ranks.size() < kMaxRanks && matching::Take(list, "", first);) {
    Rank last = first;
    if (list.starts_with('-')) {
      list.remove_prefix(1);
      matching::Take(list, "", last);
    }
    for (Rank rank = first; rank <= last && rank < kMaxRanks; ++rank) ranks.push_back(rank);
    if (!list.starts_with(',')) break;
    list = Trimmed(list.substr(1));
  }
  return Sorted(std::move(ranks));
}

namespace matching {

bool SkipLiteral(std::string_view& text, std::string_view& pattern) {
  const char* at = text.data();
  const char* const end = at + text.size();
  size_t used = 0;
  for (const char expected : pattern) {
    ++used;
    if (expected == '{') continue;
    if (expected == '}') break;
    if (expected == ' ') {
      while (at != end && (*at == ' ' || *at == '\t')) ++at;
    } else if (at == end || *at++ != expected) {
      return false;
    }
  }
  text.remove_prefix(at - text.data());
  pattern.remove_prefix(used);
  return true;
}

bool Take(std::string_view& text, std::string_view pattern, std::string_view& word) {
  word = text.substr(0, text.find(pattern.empty() ? ' ' : pattern.front()));
  text.remove_prefix(word.size());
  return !word.empty();
}

bool Take(std::string_view& text, std::string_view, Hex& number) {
  if (text.starts_with("0x")) text.remove_prefix(2);
  const auto [end, error] =
      std::from_chars(text.data(), text.data() + text.size(), number.value, 16);
  text.remove_prefix(end - text.data());
  return error == std::errc{};
}

}  // namespace matching
}  // namespace lockstep::logs
