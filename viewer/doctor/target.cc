#include "viewer/doctor/target.h"

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <optional>
#include <sstream>

#include "collector/model/site.h"
#include "proto/format.h"
#include "viewer/doctor/native_check.h"

namespace lockstep::doctor {
namespace {

bool IsOneOf(std::string_view word, std::initializer_list<std::string_view> names) {
  return std::ranges::count(names, BaseName(word)) > 0;
}

// By name, since a wrapper may be what puts it on PATH.
bool NamesPython(std::string_view word) {
  if (word.starts_with('-') || word.find_first_of("= ") < word.find('/')) return false;
  const std::string_view name = BaseName(word);
  const bool is_interpreter =
      name.starts_with("python") && name.find_first_not_of("0123456789.dt", 6) == name.npos;
  return is_interpreter || name.ends_with(".py") ||
         IsOneOf(name, {"torchrun", "accelerate", "deepspeed"});
}

std::optional<std::string> FindExecutable(const std::string& word) {
  const auto runs = [](const std::string& path) {
    return access(path.c_str(), X_OK) == 0 && std::filesystem::is_regular_file(path);
  };
  if (word.find('/') != word.npos) return runs(word) ? std::optional(word) : std::nullopt;
  const char* search_path = std::getenv("PATH");
  std::istringstream folders(search_path != nullptr ? search_path : "");
  for (std::string folder; std::getline(folders, folder, ':');) {
    const std::string path = fmt::format("{}/{}", folder.empty() ? "." : folder, word);
    if (runs(path)) return path;
  }
  return std::nullopt;
}

bool IsPythonScript(const std::string& path) {
  std::string start(256, '\0');
  std::ifstream(path).getline(start.data(), std::ssize(start));
  return start.starts_with("#!") && start.find("python") != start.npos;
}

}  // namespace

Target FindTarget(const std::vector<std::string>& command) {
  if (command.empty()) return {.program = "python3"};
  const auto python = std::ranges::find_if(command, NamesPython);
  for (auto word = command.begin(); word != python; ++word) {
    if (BaseName(*word) == "lockstep" && word + 1 != command.end() && word[1] == "run") {
      throw InputError("the doctor adds `lockstep run` itself; give it the job's command alone");
    }
    if (IsOneOf(*word, {"srun", "sbatch", "salloc", "mpirun", "mpiexec", "ssh"})) {
      throw InputError(fmt::format(
          "{} starts the ranks elsewhere; run `lockstep doctor` where they run, on the rest of the "
          "command",
          *word));
    }
  }
  // A folder or an environment may be called python or deepspeed too.
  for (auto word = python; word != command.end(); ++word) {
    const bool is_option_value = word != command.begin() && word[-1].starts_with('-') &&
                                 !word[-1].ends_with("--") && word + 1 != command.end() &&
                                 !word[1].ends_with(".py") && NamesPython(word[1]);
    if (NamesPython(*word) && !is_option_value) return {{command.begin(), word}, *word};
  }
  for (auto word = command.begin(); word != command.end(); ++word) {
    if (const auto path = FindExecutable(*word); path && UsesNccl(*path)) {
      return {{command.begin(), word}, *path, true};
    }
  }
  const std::optional<std::string> first = FindExecutable(command.front());
  if (!first) throw InputError(command.front() + ": no such program; the command goes after `--`");
  if (IsPythonScript(*first)) return {.program = *first};
  throw InputError(fmt::format(
      "cannot tell which Python or NCCL program `{}` would start; name it, as in `lockstep doctor "
      "-- .venv/bin/python`",
      fmt::join(command, " ")));
}

}  // namespace lockstep::doctor
