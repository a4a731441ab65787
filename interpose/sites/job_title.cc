#include "interpose/sites/job_title.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <utility>

namespace lockstep {
namespace {

constexpr size_t kLongestTitlePart = 80;
constexpr int kMaxSpawnDepth = 4;

constexpr std::pair<const char*, const char*> kSchedulers[] = {{"Slurm", "SLURM_JOB_ID"},
                                                               {"PBS", "PBS_JOBID"},
                                                               {"LSF", "LSB_JOBID"},
                                                               {"Flux", "FLUX_JOB_ID"},
                                                               {"Ray", "RAY_JOB_ID"}};

std::string HeadOfFile(const std::string& path) {
  std::string text(4096, '\0');
  const int file = open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return "";
  text.resize(std::max<ssize_t>(read(file, text.data(), text.size()), 0));
  close(file);
  return text;
}

std::string FolderOfParent(const std::string& folder) {
  constexpr std::string_view kField = "\nPPid:\t";
  const std::string status = HeadOfFile(folder + "/status");
  const size_t field = status.find(kField);
  if (field == status.npos) return folder;
  const size_t start = field + kField.size();
  return "/proc/" + status.substr(start, status.find('\n', start) - start);
}

std::string LastPartOf(std::string_view path) {
  while (path.ends_with('/')) path.remove_suffix(1);
  return std::string(path.substr(path.rfind('/') + 1, kLongestTitlePart));
}

std::string SchedulerId(const std::function<std::string(const char*)>& variable) {
  // This is how squeue shows a task of an array.
  if (const std::string array = variable("SLURM_ARRAY_JOB_ID"); !array.empty())
    return "Slurm " + array + "_" + variable("SLURM_ARRAY_TASK_ID");
  for (const auto& [scheduler, name] : kSchedulers) {
    if (const std::string id = variable(name); !id.empty()) return scheduler + (" " + id);
  }
  return "";
}

}  // namespace

std::string ScriptIn(std::string_view arguments) {
  const auto next = [&arguments] {
    const std::string_view word = arguments.substr(0, arguments.find('\0'));
    arguments.remove_prefix(std::min(word.size() + 1, arguments.size()));
    return word;
  };
  // A process that has set its own title may have a whole command line there, secrets included.
  const std::string_view first = next();
  const bool is_retitled = arguments.find_first_not_of('\0') == arguments.npos;
  std::string program = LastPartOf(is_retitled ? first.substr(0, first.find(' ')) : first);
  if (!program.starts_with("python")) return program;

  for (std::string_view word = next(); !word.empty() && word != "-"; word = next()) {
    if (!word.starts_with('-')) return LastPartOf(word);
    if (word == "--check-hash-based-pycs") next();
    // These options take a value, which is the rest of the word or else the next word.
    const size_t option = word.starts_with("--") ? word.npos : word.find_first_of("cmWX");
    if (option == word.npos) continue;
    const std::string_view value = option + 1 < word.size() ? word.substr(option + 1) : next();
    if (word[option] == 'm') return LastPartOf(value);
    if (word[option] == 'c') return value.starts_with("from multiprocessing.") ? "" : program;
  }
  return program;
}

JobTitle ReadJobTitle(std::string folder, const std::function<std::string(const char*)>& variable) {
  if (!variable("LOCKSTEP_JOB").empty()) return {};
  JobTitle title{ScriptIn(HeadOfFile(folder + "/cmdline")),
                 SchedulerId(variable).substr(0, kLongestTitlePart)};
  for (int depth = 0; title.script.empty() && depth < kMaxSpawnDepth; ++depth) {
    folder = FolderOfParent(folder);
    title.script = ScriptIn(HeadOfFile(folder + "/cmdline"));
  }
  return title;
}

}  // namespace lockstep
