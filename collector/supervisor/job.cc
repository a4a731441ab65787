#include "collector/supervisor/job.h"

#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <system_error>
#include <utility>

#include "collector/session/hook_mark.h"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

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

}  // namespace

bool BelongsToHook(pid_t pid, pid_t collector) {
  const std::string mark = HookMark(collector);
  std::ifstream environment(ProcDir(pid) / "environ");
  for (std::string variable; std::getline(environment, variable, '\0');) {
    if (variable == mark) return true;
  }
  return false;
}

Job::Job(std::vector<std::string> command, const sigset_t& signal_mask)
    : earlier_children_(ChildrenOf(getpid())) {
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  std::vector<char*> arguments;
  arguments.reserve(command.size() + 1);
  for (std::string& word : command) arguments.push_back(word.data());
  arguments.push_back(nullptr);

  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigmask(&attributes, &signal_mask);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
  const int error =
      posix_spawnp(&pid_, arguments[0], nullptr, &attributes, arguments.data(), environ);
  posix_spawnattr_destroy(&attributes);
  if (error != 0)
    throw std::system_error(error, std::generic_category(), "cannot run " + command[0]);
}

void Job::Signal(int number, std::optional<sigval> value) const {
  if (wait_status_) return;
  if (!value || sigqueue(pid_, number, *value) != 0) kill(pid_, number);
}

bool Job::SharesOurGroup() const { return getpgid(pid_) == getpgrp(); }

void Job::Reap(const std::function<void(pid_t, int)>& on_other) {
  int status = 0;
  for (pid_t child = 0; (child = waitpid(-1, &status, WNOHANG | WUNTRACED | WCONTINUED)) > 0;) {
    const bool is_command = child == pid_ && !wait_status_;
    if (is_command) is_stopped_ = WIFSTOPPED(status);
    if (!WIFEXITED(status) && !WIFSIGNALED(status)) continue;
    std::erase(earlier_children_, child);
    if (is_command) {
      wait_status_ = status;
    } else if (on_other) {
      on_other(child, status);
    }
  }
}

std::optional<int> Job::status() const {
  if (!wait_status_) return std::nullopt;
  return WIFEXITED(*wait_status_) ? WEXITSTATUS(*wait_status_) : 128 + WTERMSIG(*wait_status_);
}

bool Job::DiedOf(int signal) const {
  return wait_status_ && WIFSIGNALED(*wait_status_) && WTERMSIG(*wait_status_) == signal;
}

bool Job::HasSenders() const { return std::ranges::any_of(ChildrenOf(getpid()), IsSender); }

std::vector<pid_t> Job::OwnChildren() const {
  std::vector<pid_t> children = ChildrenOf(getpid());
  // Some kernels do not list children.
  if (children.empty() && !wait_status_) children.push_back(pid_);
  std::erase_if(children, [this](pid_t child) {
    return IsSender(child) || std::ranges::count(earlier_children_, child) > 0 ||
           (is_spared_ && is_spared_(child));
  });
  return children;
}

// So that no launcher restarts a rank, and no rank complains of a lost peer.
std::set<pid_t> Job::StopAll() const {
  std::set<pid_t> stopped;
  for (size_t known = SIZE_MAX; std::exchange(known, stopped.size()) != stopped.size();) {
    for (std::vector<pid_t> queue = OwnChildren(); !queue.empty();) {
      const pid_t pid = queue.back();
      queue.pop_back();
      if (IsSender(pid)) continue;
      if (stopped.insert(pid).second) kill(pid, SIGSTOP);
      for (const pid_t child : ChildrenOf(pid)) queue.push_back(child);
    }
  }
  return stopped;
}

void Job::Terminate() const {
  const std::set<pid_t> stopped = StopAll();
  for (const pid_t pid : stopped) kill(pid, SIGTERM);
  for (const pid_t pid : stopped) kill(pid, SIGCONT);
}

void Job::Kill() const {
  for (const pid_t pid : StopAll()) kill(pid, SIGKILL);
}

}  // namespace lockstep
