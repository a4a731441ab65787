#pragma once

#include <map>
#include <optional>

#include "interpose/attach/frames.h"

namespace lockstep::attach {

// Looks at one process again and again, to tell a thread that is stuck from one that is slow.
class ProcessWatch {
 public:
  explicit ProcessWatch(Target& target);

  void TakeLook();
  // Adds its threads as they are now, the main one first, with their motion since the first look.
  void AddThreads(pb::WatchedProcess& process);
  // Adds PyTorch's groups and calls, after the threads.
  void AddTorch(pb::WatchedProcess& process);

 private:
  struct Course {
    Look last;
    bool has_moved = false;
    // For each counter, whether it has risen, or nothing once it has fallen or gone.
    std::map<std::pair<uintptr_t, std::string>, std::optional<bool>> has_risen;
  };

  std::map<pid_t, InterpreterThread> PythonThreadsByInnerId() const;

  Target& target_;
  std::optional<FrameReader> frames_;
  std::vector<InterpreterThread> threads_;  // At the last look.
  std::map<uintptr_t, Course> courses_;     // By thread state.
  std::map<int, uintptr_t> still_threads_;  // The state of each, by its index among those added.
  int looks_ = 0;
  int stopped_looks_ = 0;
};

}  // namespace lockstep::attach
