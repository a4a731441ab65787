#include "viewer/operators/hook_process.h"

#include <spawn.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <sstream>
#include <system_error>
#include <vector>

#include "collector/session/hook_mark.h"

namespace lockstep {
namespace {

// The collector may end before a hook does, so a shell minds the hook.
constexpr const char* kMinder = R"(
timeout -k 2 "$1" /bin/sh -c "$2"
status=$?
case $status in
  0) ;;
  124) echo "lockstep: the --exec hook was ended after $1 s" ;;
  *) echo "lockstep: the --exec hook failed with exit code $status" ;;
esac)";

std::string WithoutShim(std::string libraries) {
  std::ranges::replace(libraries, ':', ' ');
  std::istringstream words(libraries);
  std::string kept;
  for (std::string library; words >> library;) {
    if (!("/" + library).ends_with("/liblockstep.so")) kept += (kept.empty() ? "" : ":") + library;
  }
  return kept;
}

std::vector<std::string> HookEnvironment() {
  const std::string preload = "LD_PRELOAD=";
  std::vector<std::string> variables{HookMark(getpid())};
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string variable = *entry;
    if (variable.starts_with(preload)) {
      const std::string others = WithoutShim(variable.substr(preload.size()));
      if (!others.empty()) variables.push_back(preload + others);
    } else if (!variable.starts_with("LOCKSTEP_") || variable.starts_with("LOCKSTEP_KEY=")) {
      variables.push_back(variable);  // A job that the hook submits again needs the key.
    }
  }
  return variables;
}

std::vector<char*> Pointers(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

// Unlike a pipe, a file takes any amount without a reader.
int FileWith(std::string_view text) {
  const int file = memfd_create("finding", MFD_CLOEXEC);
  if (file >= 0 && pwrite(file, text.data(), text.size(), 0) == std::ssize(text)) return file;
  const int error = errno;
  if (file >= 0) close(file);
  throw std::system_error(error, std::generic_category(), "cannot store its input");
}

// glibc can close a range for posix_spawn only from 2.34.
std::vector<int> DescriptorsAboveStderr() {
  std::vector<int> descriptors;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    const int fd = std::stoi(entry.path().filename());
    if (fd > STDERR_FILENO) descriptors.push_back(fd);
  }
  return descriptors;
}

}  // namespace

pid_t StartHook(const std::string& command, std::string_view input, std::chrono::seconds limit) {
  std::vector<std::string> words{
      "/bin/sh", "-c", kMinder, "lockstep", std::to_string(limit.count()), command};
  std::vector<std::string> variables = HookEnvironment();
  const std::vector<int> inherited = DescriptorsAboveStderr();
  const int file = FileWith(input);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, file, STDIN_FILENO);
  posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
  for (const int fd : inherited) posix_spawn_file_actions_addclose(&actions, fd);
  sigset_t signals;
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  sigemptyset(&signals);
  posix_spawnattr_setsigmask(&attributes, &signals);
  sigfillset(&signals);
  posix_spawnattr_setsigdefault(&attributes, &signals);
  posix_spawnattr_setflags(&attributes,
                           POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF | POSIX_SPAWN_SETSID);
  pid_t pid = 0;
  const int error = posix_spawn(&pid, words[0].c_str(), &actions, &attributes,
                                Pointers(words).data(), Pointers(variables).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&actions);
  close(file);
  if (error != 0) throw std::system_error(error, std::generic_category(), "cannot run /bin/sh");
  return pid;
}

bool HasHookEnded(pid_t pid) { return waitpid(pid, nullptr, WNOHANG) != 0; }

}  // namespace lockstep
