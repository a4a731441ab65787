#pragma once

#include <sys/types.h>

#include <chrono>
#include <string>

#include "collector/supervisor/collector_child.h"

namespace lockstep {

// Minds the collector of a `lockstep run`. That is a process of its own, so that the job outlives
// whatever happens to it. Nothing here blocks once it has started, and a failure costs one line.
class CollectorProcess {
 public:
  // Forks, so make it before any thread. Waits until the child listens or has failed. Throws
  // InputError for options that cannot be used.
  CollectorProcess(const std::string& local_address, const RunOptions& options,
                   const Display& display);
  CollectorProcess(const CollectorProcess&) = delete;
  ~CollectorProcess();

  pid_t pid() const { return pid_; }
  bool is_running() const { return is_running_; }
  const ChildStatus& status() const { return status_; }
  // Readable when there is news for Update. -1 once none can come.
  int descriptor() const { return socket_; }

  // `waited` since the last call. It leaves out time for which we were suspended, as the child was.
  void Update(std::chrono::milliseconds waited);
  void NoteEnd(int wait_status);
  void NoteInterruption(int signal) const;
  void Signal(int number) const;
  // For when the job has ended, and nobody would wait for the child to recover.
  void KillIfSilent();
  // Asks it to print the closing lines and end, after at most `patience` for other nodes.
  void Conclude(std::chrono::milliseconds patience);

 private:
  void AwaitStart();
  void Receive();
  void Send(ChildOrder order) const;
  void GiveUp(const std::string& what_happened);
  void SayOutage(const std::string& what_happened);

  const std::string outage_file_;
  const Display& display_;
  pid_t pid_ = 0;
  int socket_ = -1;
  bool is_running_ = false;
  bool is_reaped_ = false;
  bool is_concluding_ = false;
  bool has_said_outage_ = false;
  ChildStatus status_;
  std::chrono::milliseconds silence_{0};
};

}  // namespace lockstep
