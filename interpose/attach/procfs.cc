#include "interpose/attach/procfs.h"

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <fstream>
#include <sstream>

namespace lockstep::attach {
namespace {

namespace fs = std::filesystem;

std::vector<pid_t> NumberedEntries(const std::string& folder) {
  std::vector<pid_t> numbers;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    if (const auto number = ParseNumber(entry->path().filename().string()))
      numbers.push_back(static_cast<pid_t>(*number));
  }
  return numbers;
}

// The numbers on one line of a `status` file.
std::vector<uint32_t> StatusLine(const std::string& folder, std::string_view name) {
  const std::string status = ReadWhole(folder + "/status");
  std::vector<uint32_t> numbers;
  for (const std::string_view line : Split(status, '\n')) {
    if (!line.starts_with(name)) continue;
    for (const std::string_view word : Split(line, '\t')) {
      if (const auto number = ParseNumber(word)) numbers.push_back(*number);
    }
  }
  return numbers;
}

}  // namespace

std::string FolderOf(pid_t pid) { return "/proc/" + std::to_string(pid); }

std::string ReadWhole(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path, std::ios::binary).rdbuf();
  return text.str();
}

std::vector<std::string_view> Split(std::string_view text, char separator) {
  std::vector<std::string_view> parts;
  while (!text.empty()) {
    const std::string_view part = text.substr(0, text.find(separator));
    if (!part.empty()) parts.push_back(part);
    text.remove_prefix(std::min(text.size(), part.size() + 1));
  }
  return parts;
}

std::optional<uint32_t> ParseNumber(std::string_view text) {
  uint32_t number = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && end == text.end() ? std::optional(number) : std::nullopt;
}

std::optional<ProcessStatus> StatusOf(pid_t pid) {
  const std::string stat = ReadWhole(FolderOf(pid) + "/stat");
  const size_t name_end = stat.rfind(')');
  if (name_end == stat.npos) return std::nullopt;
  const std::vector<std::string_view> fields =
      Split(std::string_view(stat).substr(name_end + 1), ' ');
  if (fields.size() < 2) return std::nullopt;
  return ProcessStatus{static_cast<pid_t>(ParseNumber(fields[1]).value_or(0)), fields[0][0]};
}

std::map<pid_t, ProcessStatus> ListProcesses() {
  std::map<pid_t, ProcessStatus> processes;
  for (const pid_t pid : NumberedEntries("/proc")) {
    if (const auto status = StatusOf(pid)) processes[pid] = *status;
  }
  return processes;
}

std::vector<pid_t> ListThreads(pid_t pid) {
  std::vector<pid_t> threads = NumberedEntries(FolderOf(pid) + "/task");
  std::stable_partition(threads.begin(), threads.end(), [pid](pid_t id) { return id == pid; });
  return threads;
}

pid_t InnerId(pid_t pid, pid_t thread) {
  const auto ids = StatusLine(FolderOf(pid) + "/task/" + std::to_string(thread), "NSpid:");
  return ids.empty() ? thread : static_cast<pid_t>(ids.back());
}

std::optional<uid_t> OwnerOf(pid_t pid) {
  const auto ids = StatusLine(FolderOf(pid), "Uid:");
  return ids.empty() ? std::nullopt : std::optional(ids.front());
}

Variables InitialVariables(pid_t pid) {
  const std::string text = ReadWhole(FolderOf(pid) + "/environ");
  Variables variables;
  for (const std::string_view entry : Split(text, '\0')) {
    if (const size_t sign = entry.find('='); sign != entry.npos)
      variables.emplace(entry.substr(0, sign), entry.substr(sign + 1));
  }
  return variables;
}

bool SharesNamespace(pid_t pid, std::string_view kind) {
  const std::string name = "/ns/" + std::string(kind);
  std::error_code error;
  return fs::read_symlink(FolderOf(pid) + name, error) ==
         fs::read_symlink("/proc/self" + name, error);
}

}  // namespace lockstep::attach
