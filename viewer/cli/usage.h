#pragma once

#include <cstdio>

#include "viewer/cli/common.h"
#include "viewer/exit_codes.h"
#include "viewer/usage/usage.h"

namespace lockstep {

inline usage::Argument ArgumentOf(const CLI::Option& option) {
  usage::Argument argument{.help = option.get_description(),
                           .is_required = option.get_required(),
                           .is_repeatable = option.get_items_expected_max() > 1};
  for (const std::string& name : option.get_snames()) argument.flags.push_back("-" + name);
  for (const std::string& name : option.get_lnames()) argument.flags.push_back("--" + name);
  if (option.get_items_expected_max() > 0) argument.value = option.get_type_name();
  if (argument.flags.empty() && argument.value.empty()) argument.value = option.get_name();
  return argument;
}

inline usage::Command UsageOf(const CLI::App& app) {
  const std::string description = app.get_description();
  const size_t summary_size = std::min(description.find('\n'), description.size());
  usage::Command command{.name = app.get_name(),
                         .summary = description.substr(0, summary_size),
                         .notes = description.substr(summary_size) + "\n" + app.get_footer()};
  for (const CLI::Option* option : app.get_options())
    (option->nonpositional() ? command.options : command.positionals)
        .push_back(ArgumentOf(*option));
  for (const CLI::App* verb : app.get_subcommands({})) command.commands.push_back(UsageOf(*verb));
  return command;
}

inline int PrintUsage(const std::string& text) {
  if (std::fputs(text.c_str(), stdout) >= 0 && std::fflush(stdout) == 0) return 0;
  std::perror("lockstep: cannot write to standard output");
  return kExitUnusableInput;
}

inline void AddUsageCommands(CLI::App& app, Action& action) {
  CLI::App* completion = app.add_subcommand("completion", "Print a shell's completion script");
  auto& shell = Bind<std::string>(*completion, action, [&app](const std::string& chosen) {
    const auto write = chosen == "zsh" ? usage::ZshCompletion : usage::BashCompletion;
    return PrintUsage(write(UsageOf(app)));
  });
  Restrict(completion->add_option("SHELL", shell, "The shell that will read it")->required(),
           {"bash", "zsh"});
  completion->footer("Example:\n  source <(lockstep completion bash)");

  app.add_subcommand("man", "Print the man page")
      ->footer("Example:\n  lockstep man | man -l -")
      ->callback([&app, &action] {
        action = [&app] { return PrintUsage(usage::ManPage(UsageOf(app), app.version())); };
      });
}

}  // namespace lockstep
