#include <fmt/format.h>

#include "viewer/usage/usage.h"

namespace lockstep::usage {
namespace {

// The last lines let it be either sourced or loaded from $fpath.
constexpr std::string_view kZshScript = R"script(#compdef lockstep

_lockstep() {{
  local curcontext=$curcontext state state_descr line
  local -A opt_args
  local -a verbs=({verbs})
  _arguments -C{options} '1: :->verb' '*:: :->arguments' && return
  if [[ $state == verb ]]; then
    _describe command verbs
    return
  fi
  case $words[1] in
{cases}  esac
}}

if [[ $funcstack[1] == _lockstep ]]; then
  _lockstep "$@"
else
  compdef _lockstep lockstep
fi
)script";

std::string ZshWord(std::string_view text) {
  return fmt::format(" \\\n      \"{}\"", Backslashed(text, "\\\"$`"));
}

std::string ZshValue(const Argument& argument) {
  const std::string message = ":" + Backslashed(argument.value, ":");
  switch (argument.offer()) {
    case Offer::kChoices:
      return fmt::format("{}:({})", message, argument.SpacedChoices());
    case Offer::kFolders:
      return message + ":_files -/";
    case Offer::kFiles:
      return message + ":_files";
    case Offer::kCommandLine:
      return "::" + message + ":_normal";
    case Offer::kNothing:
      break;
  }
  // A blank action would keep zsh from completing a flag in the same place.
  return message + ":()";
}

std::string ZshSpecifications(const Command& command) {
  std::string words;
  for (const Argument& option : command.options) {
    const bool has_value = !option.value.empty();
    for (const std::string& flag : option.flags) {
      words += ZshWord(fmt::format("{}{}{}[{}]{}", option.is_repeatable ? "*" : "", flag,
                                   has_value && flag.starts_with("--") ? "=" : "",
                                   Backslashed(option.help, "\\[]:"),
                                   has_value ? ZshValue(option) : ""));
    }
  }
  for (const Argument& positional : command.positionals)
    words += ZshWord((positional.is_repeatable ? "*" : "") + ZshValue(positional));
  return words;
}

}  // namespace

std::string ZshCompletion(const Command& program) {
  std::string verbs;
  std::string cases;
  for (const Command& command : program.commands) {
    verbs += ZshWord(command.name + ":" + command.summary);
    cases += fmt::format("    {}) _arguments -S{} ;;\n", command.name, ZshSpecifications(command));
  }
  return fmt::format(kZshScript, fmt::arg("verbs", verbs), fmt::arg("cases", cases),
                     fmt::arg("options", ZshSpecifications(program)));
}

}  // namespace lockstep::usage
