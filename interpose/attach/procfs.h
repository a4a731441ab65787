// What /proc says of other processes. One that has ended, or is not ours to read, has empty files.
#pragma once

#include <sys/types.h>

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace lockstep::attach {

using Variables = std::map<std::string, std::string, std::less<>>;

struct ProcessStatus {
  pid_t parent = 0;
  char state = 0;

  bool has_ended() const { return state == 'Z' || state == 'X'; }
  bool is_stopped() const { return state == 'T' || state == 't'; }
};

std::string FolderOf(pid_t pid);
std::string ReadWhole(const std::string& path);
std::vector<std::string_view> Split(std::string_view text, char separator);
std::optional<uint32_t> ParseNumber(std::string_view text);

std::optional<ProcessStatus> StatusOf(pid_t pid);
std::map<pid_t, ProcessStatus> ListProcesses();
// The main one first.
std::vector<pid_t> ListThreads(pid_t pid);
// The id by which a thread knows itself, which differs from ours inside a container.
pid_t InnerId(pid_t pid, pid_t thread);
std::optional<uid_t> OwnerOf(pid_t pid);
// Those that it was started with.
Variables InitialVariables(pid_t pid);
bool SharesNamespace(pid_t pid, std::string_view kind);

}  // namespace lockstep::attach
