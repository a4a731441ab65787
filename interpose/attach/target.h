#pragma once

#include <memory>
#include <string>

#include "interpose/attach/interpreter.h"
#include "interpose/attach/modules.h"
#include "interpose/attach/remote_memory.h"

namespace lockstep::attach {

// A process that is read from outside.
struct Target {
  explicit Target(pid_t pid) : pid(pid), pages(pid), modules(pid), python(FindPython()) {}
  Target(const Target&) = delete;

  Memory memory() const { return Memory::Of(pages); }

  const pid_t pid;
  RemoteMemory pages;
  const Modules modules;
  std::string python_problem;
  const std::unique_ptr<Interpreter> python;  // Null if it has none that can be read.

 private:
  std::unique_ptr<Interpreter> FindPython() {
    for (int i = 0;; ++i) {
      std::unique_ptr<Interpreter> found = Interpreter::Find(modules, memory(), python_problem);
      if (!found || !found->Threads().empty() || i == kMaxRereads) return found;
      pages.Forget();
    }
  }
};

}  // namespace lockstep::attach
