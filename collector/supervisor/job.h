#pragma once

#include <sys/types.h>

#include <csignal>
#include <optional>
#include <string>
#include <vector>

namespace lockstep {

// The command under `lockstep run`, with all that it starts. It shares our terminal and process
// group, and its orphans, the senders among them, become our children.
class Job {
 public:
  // Throws std::system_error if the command cannot be started.
  Job(std::vector<std::string> command, const sigset_t& signal_mask);

  void Signal(int number) const;
  bool SharesOurGroup() const;
  // Collects children that have ended.
  void Reap();
  // The command's exit code, or 128 plus its signal, once it has ended.
  std::optional<int> status() const { return status_; }
  bool HasSenders() const;
  // Spares the senders, which have the last records to deliver, and --exec hooks.
  void Kill() const;

 private:
  pid_t pid_ = 0;
  std::optional<int> status_;
};

}  // namespace lockstep
