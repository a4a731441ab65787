#include <fmt/format.h>

#include "viewer/usage/usage.h"

namespace lockstep::usage {
namespace {

// It needs no bash-completion package. Bash splits --format=json into three words.
constexpr std::string_view kBashScript = R"script(# bash completion for lockstep

_lockstep_words() { mapfile -t COMPREPLY < <(compgen -W "$1" -- "$word"); }

_lockstep_job() {
  if [[ $previous == -- ]]; then
    mapfile -t COMPREPLY < <(compgen -c -- "$word")
  else
    compopt -o default
  fi
}

_lockstep() {
  local word=$2 previous=$3 command=${COMP_WORDS[1]} flags=
  COMPREPLY=()
  ((COMP_CWORD > 1)) || command=
  [[ $previous != = ]] || previous=${COMP_WORDS[COMP_CWORD - 2]}
  if [[ " ${COMP_WORDS[*]:0:COMP_CWORD} " != *" -- "* ]]; then
    case $command:$previous in
@values    esac
    case $command in
@flags    esac
  fi
  if [[ $word == -* ]]; then
    _lockstep_words "$flags"
    return
  fi
  case $command in
@positionals  esac
}

complete -F _lockstep lockstep
)script";

std::string BashOffer(const Argument& argument) {
  switch (argument.offer()) {
    case Offer::kChoices:
      return fmt::format("_lockstep_words '{}'", argument.SpacedChoices());
    case Offer::kFolders:
      return "compopt -o dirnames";
    case Offer::kFiles:
      return "compopt -o default";
    case Offer::kCommandLine:
      return "_lockstep_job";
    case Offer::kNothing:
      break;
  }
  return ":";
}

std::string FlagsCase(const Command& command, std::string_view pattern) {
  std::vector<std::string> flags;
  for (const Argument& option : command.options)
    flags.insert(flags.end(), option.flags.begin(), option.flags.end());
  return fmt::format("      {}) flags='{}' ;;\n", pattern, fmt::join(flags, " "));
}

std::string ValueCases(const Command& command) {
  std::string cases;
  for (const Argument& option : command.options) {
    if (option.value.empty()) continue;
    for (const std::string& flag : option.flags)
      cases += fmt::format("      {}:{}) {}; return ;;\n", command.name, flag, BashOffer(option));
  }
  return cases;
}

}  // namespace

std::string BashCompletion(const Command& program) {
  std::string values;
  std::string flags = FlagsCase(program, "''");
  std::string positionals;
  std::vector<std::string> names;
  for (const Command& command : program.commands) {
    names.push_back(command.name);
    values += ValueCases(command);
    flags += FlagsCase(command, command.name);
    if (!command.positionals.empty())
      positionals +=
          fmt::format("    {}) {} ;;\n", command.name, BashOffer(command.positionals[0]));
  }
  positionals += fmt::format("    '') _lockstep_words '{}' ;;\n", fmt::join(names, " "));

  std::string script(kBashScript);
  const auto fill = [&script](std::string_view mark, const std::string& cases) {
    script.replace(script.find(mark), mark.size(), cases);
  };
  fill("@values", values);
  fill("@flags", flags);
  fill("@positionals", positionals);
  return script;
}

}  // namespace lockstep::usage
