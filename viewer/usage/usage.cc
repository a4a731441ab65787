#include "viewer/usage/usage.h"

#include <algorithm>

namespace lockstep::usage {

Offer Argument::offer() const {
  if (value.find('|') != std::string::npos) return Offer::kChoices;
  if (value.ends_with("DIR")) return Offer::kFolders;
  if (value == "FILE" || value == "PATH") return Offer::kFiles;
  return value == "COMMAND" ? Offer::kCommandLine : Offer::kNothing;
}

std::string Argument::SpacedChoices() const {
  std::string spaced = value;
  std::ranges::replace(spaced, '|', ' ');
  return spaced;
}

std::string Backslashed(std::string_view text, std::string_view special) {
  std::string escaped;
  for (const char letter : text) {
    if (special.find(letter) != std::string_view::npos) escaped += '\\';
    escaped += letter;
  }
  return escaped;
}

}  // namespace lockstep::usage
