#pragma once

#include <string>
#include <string_view>
#include <vector>

// What the argument parser accepts, for the man page and the shells' completion.

namespace lockstep::usage {

// What a shell can offer for a value.
enum class Offer { kNothing, kChoices, kFolders, kFiles, kCommandLine };

struct Argument {
  std::vector<std::string> flags;  // Such as -o and --output. A positional argument has none.
  std::string value;               // Such as FILE or report|abort. A switch has none.
  std::string help;
  bool is_required = false;
  bool is_repeatable = false;

  Offer offer() const;
  std::string SpacedChoices() const;
};

struct Command {
  std::string name;
  std::string summary;
  std::string notes;  // Paragraphs, and indented lines of examples.
  std::vector<Argument> options;
  std::vector<Argument> positionals;
  std::vector<Command> commands;
};

// Puts a backslash before each letter of `text` that is among `special`.
std::string Backslashed(std::string_view text, std::string_view special);

std::string BashCompletion(const Command& program);
std::string ZshCompletion(const Command& program);
std::string ManPage(const Command& program, std::string_view version);

}  // namespace lockstep::usage
