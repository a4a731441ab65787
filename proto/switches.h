// The variables that are on or off. The shim reads them too, so this needs no library.
#pragma once

#include <cstdlib>
#include <optional>
#include <string>
#include <string_view>

namespace lockstep {

struct Switch {
  const char* name;
  bool by_default;
};

inline constexpr Switch kDisableSwitch{"LOCKSTEP_DISABLE", false};
inline constexpr Switch kCompletionSwitch{"LOCKSTEP_COMPLETION", true};
inline constexpr Switch kLabelsSwitch{"LOCKSTEP_LABELS", true};
inline constexpr Switch kSamplingSwitch{"LOCKSTEP_SAMPLING", true};
inline constexpr Switch kInsecureSwitch{"LOCKSTEP_INSECURE", false};
inline constexpr Switch kHostEvidenceSwitch{"LOCKSTEP_HOST_EVIDENCE", true};

// In lower case and without spaces, whatever the job's locale.
inline std::string Folded(std::string_view text) {
  std::string folded;
  for (const char letter : text) {
    if (letter == ' ') continue;
    folded += letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter | 0x20) : letter;
  }
  return folded;
}

inline std::optional<bool> ParseSwitch(std::string_view text) {
  const std::string word = Folded(text);
  if (word == "1" || word == "true" || word == "on" || word == "yes") return true;
  if (word == "0" || word == "false" || word == "off" || word == "no") return false;
  return std::nullopt;
}

inline bool IsOn(const Switch& variable) {
  const char* value = std::getenv(variable.name);
  return ParseSwitch(value != nullptr ? value : "").value_or(variable.by_default);
}

}  // namespace lockstep
