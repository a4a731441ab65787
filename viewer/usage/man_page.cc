#include <fmt/format.h>

#include <sstream>

#include "viewer/usage/usage.h"

namespace lockstep::usage {
namespace {

// Roff would otherwise typeset these, and an example could no longer be pasted.
std::string Roff(std::string_view text) {
  std::string escaped = text.starts_with('.') ? "\\&" : "";
  for (const char letter : text) {
    switch (letter) {
      case '\\':
        escaped += "\\e";
        break;
      case '-':
        escaped += "\\-";
        break;
      case '\'':
        escaped += "\\(aq";
        break;
      case '`':
        escaped += "\\(ga";
        break;
      default:
        escaped += letter;
    }
  }
  return escaped;
}

std::string RoffNotes(const std::string& notes) {
  std::string roff;
  std::istringstream lines(notes);
  for (std::string line; std::getline(lines, line);) {
    if (line.empty()) continue;
    roff += line.starts_with(' ') ? ".EX\n" + Roff(line) + "\n.EE\n" : ".PP\n" + Roff(line) + "\n";
  }
  return roff;
}

std::string RoffArguments(const std::vector<Argument>& arguments) {
  std::string roff;
  for (const Argument& argument : arguments) {
    const std::string flags = fmt::to_string(fmt::join(argument.flags, ", "));
    roff += fmt::format(".TP\n\\fB{}\\fR{}\\fI{}\\fR\n{}\n", Roff(flags),
                        flags.empty() || argument.value.empty() ? "" : " ", Roff(argument.value),
                        Roff(argument.help));
  }
  return roff;
}

std::string Synopsis(const Command& program, const Command& command) {
  std::string line = fmt::format("\\fB{} {}\\fR [\\fIOPTIONS\\fR]", program.name, command.name);
  for (const Argument& positional : command.positionals) {
    const std::string word =
        fmt::format("{}\\fI{}\\fR{}", positional.offer() == Offer::kCommandLine ? "\\-\\- " : "",
                    Roff(positional.value), positional.is_repeatable ? "..." : "");
    line += positional.is_required ? " " + word : " [" + word + "]";
  }
  return line + "\n";
}

}  // namespace

std::string ManPage(const Command& program, std::string_view version) {
  std::string page = fmt::format(".TH LOCKSTEP 1 \"\" \"{}\"\n.nh\n.ad l\n", version);
  page += fmt::format(".SH NAME\n{} \\- {}\n", program.name, Roff(program.summary));
  page += ".SH SYNOPSIS\n.nf\n";
  for (const Command& command : program.commands) page += Synopsis(program, command);
  page += ".fi\n.SH OPTIONS\n" + RoffArguments(program.options) + ".SH COMMANDS\n";
  for (const Command& command : program.commands) {
    page += fmt::format(".SS {} {}\n{}.\n", program.name, command.name, Roff(command.summary));
    page += RoffArguments(command.positionals) + RoffArguments(command.options);
    page += RoffNotes(command.notes);
  }
  return page + ".SH EXAMPLES\n" + RoffNotes(program.notes);
}

}  // namespace lockstep::usage
