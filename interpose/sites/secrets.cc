#include "interpose/sites/secrets.h"

#include <algorithm>
#include <initializer_list>

namespace lockstep {
namespace {

constexpr std::string_view kMask = "***";
constexpr std::string_view kBlanks = " \t\n";

// Case, digits and punctuation do not count.
bool NameEndsWith(std::string_view name, std::initializer_list<std::string_view> endings) {
  std::string letters;
  for (const char letter : name) {
    const char lower = static_cast<char>(letter | 0x20);
    if (lower >= 'a' && lower <= 'z') letters += lower;
  }
  return std::ranges::any_of(endings, [&](auto ending) { return letters.ends_with(ending); });
}

// A command line is only shown, so masking too much of it costs nothing.
bool IsSecretOption(std::string_view name) {
  return IsSecretName(name) || NameEndsWith(name, {"key", "pass", "pwd", "auth"});
}

bool IsSecretFlag(std::string_view word) {
  return word.starts_with('-') && word.find_first_of("= \t\n") == word.npos && IsSecretOption(word);
}

// Where a secret begins in `text`, or npos. Nothing tells where a quoted one ends.
size_t FindSecret(std::string_view text) {
  for (size_t start = 0, end = 0; start < text.size(); start = end + 1) {
    end = std::min(text.find_first_of(" \t\n=:", start), text.size());
    if (end == text.size()) break;
    const std::string_view name = text.substr(start, end - start);
    const bool is_assigned = kBlanks.find(text[end]) == kBlanks.npos;
    if (is_assigned ? IsSecretOption(name) : IsSecretFlag(name)) return end + 1;
  }
  return text.npos;
}

std::string WithoutUrlUsers(std::string text) {
  for (size_t start = 0; (start = text.find("://", start)) != text.npos;) {
    start += 3;
    const size_t at = text.rfind('@', text.find_first_of("/ ", start));
    if (at != text.npos && at > start) text.replace(start, at - start, kMask);
  }
  return text;
}

}  // namespace

bool IsSecretName(std::string_view name) {
  return NameEndsWith(
      name, {"token", "secret", "password", "passwd", "passphrase", "credential", "credentials",
             "authorization", "apikey", "accesskey", "privatekey", "secretkey"});
}

std::string MaskedCommand(std::string_view arguments) {
  std::string command;
  bool follows_secret_flag = false;
  for (size_t start = 0, end = 0; start < arguments.size(); start = end + 1) {
    end = std::min(arguments.find('\0', start), arguments.size());
    const std::string_view argument = arguments.substr(start, end - start);
    const std::string shown = WithoutUrlUsers(std::string(argument));
    const size_t secret = follows_secret_flag ? 0 : FindSecret(shown);
    if (start > 0) command += ' ';
    command += shown.substr(0, secret);
    if (secret != shown.npos) command += kMask;
    follows_secret_flag = IsSecretFlag(argument);
  }
  return command;
}

}  // namespace lockstep
