#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "interpose/attach/modules.h"
#include "interpose/attach/procfs.h"
#include "interpose/sites/frame_search.h"
#include "interpose/sites/frame_walk.h"

namespace lockstep::attach {

// A thread is not stopped while it is read, so a frame that returns meanwhile can hide its callers,
// or the whole thread. What seems to be missing is read again this many times.
constexpr int kMaxRereads = 16;

struct InterpreterThread {
  uintptr_t state = 0;
  uintptr_t handle = 0;  // Its pthread_t.
};

// Another process's CPython. The offsets that lead to its threads and modules move between patch
// releases, so those are searched for by what they point to.
class Interpreter {
 public:
  // Null if the process has none. `problem` is set if it has one that cannot be read.
  static std::unique_ptr<Interpreter> Find(const Modules& modules, Memory memory,
                                           std::string& problem);

  Interpreter(const Python& python, Memory memory);
  Interpreter(const Interpreter&) = delete;

  const ObjectReader& reader() const { return reader_; }

  // Those with a Python frame, oldest first.
  std::vector<InterpreterThread> Threads() const;
  // 0 unless the module has been imported.
  Object Global(std::string_view module, std::string_view name) const;
  // A variable of a function that some thread is in, or 0.
  Object Local(FunctionName function, std::string_view name) const;
  // Empty unless it is an int that is not negative.
  std::optional<uint32_t> Count(Object object) const;
  // os.environ, which has what the job has set itself too.
  Variables Environment() const;

 private:
  std::vector<InterpreterThread> ThreadsOf(uintptr_t interpreter) const;

  const Python python_;
  const ObjectReader reader_;
  uintptr_t interpreter_ = 0;
  Object modules_ = 0;
};

}  // namespace lockstep::attach
