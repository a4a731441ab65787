// Picks values out of a line.
#pragma once

#include <charconv>
#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>

#include "collector/model/units.h"

namespace lockstep::logs {

struct Hex {
  uint64_t value = 0;
};

constexpr bool IsDigit(char c) { return c >= '0' && c <= '9'; }
constexpr bool IsUpper(char c) { return c >= 'A' && c <= 'Z'; }
constexpr bool IsLetter(char c) { return IsUpper(c) || (c >= 'a' && c <= 'z'); }
constexpr bool IsInName(char c) { return IsLetter(c) || IsDigit(c) || c == '_'; }
inline bool Has(std::string_view text, std::string_view part) {
  return text.find(part) != text.npos;
}

std::string_view Trimmed(std::string_view text);
// What follows the first `part`, or nothing.
std::string_view After(std::string_view text, std::string_view part);
// As much of it as is kept, in valid UTF-8.
std::string Kept(std::string_view text);
// The ranks that "1, 4-6" lists, up to the first other character.
Ranks ParseRanks(std::string_view list);

namespace matching {

// Consumes both up to the pattern's next "{}", or its end.
bool SkipLiteral(std::string_view& text, std::string_view& pattern);

bool Take(std::string_view& text, std::string_view pattern, std::string_view& word);
bool Take(std::string_view& text, std::string_view pattern, Hex& number);
template <std::integral Number>
bool Take(std::string_view& text, std::string_view, Number& number) {
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  text.remove_prefix(end - text.data());
  return error == std::errc{};
}

}  // namespace matching

// Whether `text` begins as `pattern`, in which a space stands for any number of them and each "{}"
// for the next of `values`. A word ends at the pattern's next character. Values may be set in vain.
template <typename... Values>
bool Begins(std::string_view text, std::string_view pattern, Values&... values) {
  using namespace matching;
  return ((SkipLiteral(text, pattern) && Take(text, pattern, values)) && ...) &&
         SkipLiteral(text, pattern);
}

// As Begins, anywhere in `text`. The pattern must start with a literal character.
template <typename... Values>
bool Match(std::string_view text, std::string_view pattern, Values&... values) {
  const std::string_view start = pattern.substr(0, pattern.find_first_of(" {"));
  for (size_t at = text.find(start); at != text.npos; at = text.find(start, at + 1)) {
    if (Begins(text.substr(at), pattern, values...)) return true;
  }
  return false;
}

}  // namespace lockstep::logs
