#pragma once

#include <sys/types.h>

#include <csignal>
#include <functional>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace lockstep {

// The command under `lockstep run`, with all that it starts. It shares our terminal and process
// group, and its orphans, the senders among them, become our children.
class Job {
 public:
  // Throws std::system_error if the command cannot be started.
  Job(std::vector<std::string> command, const sigset_t& signal_mask);

  // To the command alone. `value` is that of a signal that came from sigqueue.
  void Signal(int number, std::optional<sigval> value = std::nullopt) const;
  bool SharesOurGroup() const;
  // Collects children that have ended, and tells `on_other` of those that are not the command.
  void Reap(const std::function<void(pid_t, int wait_status)>& on_other = {});
  // The command's exit code, or 128 plus its signal, once it has ended.
  std::optional<int> status() const;
  bool DiedOf(int signal) const;
  bool is_stopped() const { return is_stopped_; }
  bool HasSenders() const;

  // The three below leave out the senders, which have the last records to deliver, the children
  // that we had before the job, and those for which `is_spared` holds.
  void Spare(std::function<bool(pid_t)> is_spared) { is_spared_ = std::move(is_spared); }
  bool HasProcesses() const { return !OwnChildren().empty(); }
  void Terminate() const;
  void Kill() const;

 private:
  std::vector<pid_t> OwnChildren() const;
  std::set<pid_t> StopAll() const;

  std::vector<pid_t> earlier_children_;
  std::function<bool(pid_t)> is_spared_;
  pid_t pid_ = 0;
  std::optional<int> wait_status_;
  bool is_stopped_ = false;
};

// Whether the process is an --exec hook of this collector, or was started by one.
bool BelongsToHook(pid_t pid, pid_t collector);

}  // namespace lockstep
