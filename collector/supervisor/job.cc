#include "collector/supervisor/job.h"

#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <set>
#include <system_error>
#include <utility>

#include "collector/session/hook_mark.h"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

// The metrics server's threads ignore SIGPIPE for the whole process, which a job must not inherit.
const bool kStartedIgnoringSigpipe = [] {
  struct sigaction action {};
  sigaction(SIGPIPE, nullptr, &action);
  return action.sa_handler == SIG_IGN;
}();

fs::path ProcDir(pid_t pid) { return "/proc/" + std::to_string(pid); }

std::vector<pid_t> ChildrenOf(pid_t parent) {
  std::vector<pid_t> children;
  std::error_code gone;
  for (fs::directory_iterator task(ProcDir(parent) / "task", gone), end; !gone && task != end;
       task.increment(gone)) {
    std::ifstream listing(task->path() / "children");
    for (pid_t child = 0; listing >> child;) children.push_back(child);
  }
  return children;
}

bool IsSender(pid_t pid) {
  std::string name;
  std::getline(std::ifstream(ProcDir(pid) / "comm"), name);
  return name == "lockstep-sender";
}

bool BelongsToHook(pid_t pid) {
  const std::string mark = HookMark(getpid());
  std::ifstream environment(ProcDir(pid) / "environ");
  for (std::string variable; std::getline(environment, variable, '\0');) {
    if (variable == mark) return true;
  }
  return false;
}

}  // namespace

Job::Job(std::vector<std::string> command, const sigset_t& signal_mask) {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &signal_mask);
  sigset_t restored;
  sigemptyset(&restored);
  if (!kStartedIgnoringSigpipe) sigaddset(&restored, SIGPIPE);
  posix_spawnattr_setsigdefault(&attributes, &restored);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  const int error =
      posix_spawnp(&pid_, arguments[0], nullptr, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  if (error != 0)
    throw std::system_error(error, std::generic_category(), "cannot run " + command[0]);
}

void Job::Signal(int number) const {
  if (!status_) kill(pid_, number);
}

bool Job::SharesOurGroup() const { return getpgid(pid_) == getpgrp(); }

void Job::Reap() {
  int status = 0;
  for (pid_t child = 0; (child = waitpid(-1, &status, WNOHANG)) > 0;) {
    if (child == pid_) status_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  }
}

bool Job::HasSenders() const { return std::ranges::any_of(ChildrenOf(getpid()), IsSender); }

void Job::Kill() const {
  // Stop all first, so that no launcher restarts a rank and no rank complains of a lost peer.
  std::set<pid_t> stopped;
  for (size_t known = SIZE_MAX; std::exchange(known, stopped.size()) != stopped.size();) {
    std::vector<pid_t> queue = ChildrenOf(getpid());
    std::erase_if(queue, BelongsToHook);
    while (!queue.empty()) {
      const pid_t pid = queue.back();
      queue.pop_back();
      if (IsSender(pid)) continue;
      if (stopped.insert(pid).second) kill(pid, SIGSTOP);
      for (const pid_t child : ChildrenOf(pid)) queue.push_back(child);
    }
  }
  Signal(SIGKILL);
  for (const pid_t pid : stopped) kill(pid, SIGKILL);
}

}  // namespace lockstep
