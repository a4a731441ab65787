#pragma once

#include <sys/types.h>

#include <string>
#include <unordered_map>

#include "interpose/sites/memory.h"

namespace lockstep::attach {

// Another process's memory. Reading it neither stops the process nor attaches to it, so nothing is
// left to undo if the reader is killed. Pages are kept as they were first read, until Forget.
class RemoteMemory final : public GuardedMemory {
 public:
  explicit RemoteMemory(pid_t pid) : pid_(pid) {}

  size_t Copy(uintptr_t from, void* to, size_t bytes) const override;
  void Forget() { pages_.clear(); }

  // Whether the kernel forbids us to read it.
  bool IsRefused() const;

 private:
  const pid_t pid_;
  mutable std::unordered_map<uintptr_t, std::string> pages_;  // Empty if unreadable.
};

}  // namespace lockstep::attach
