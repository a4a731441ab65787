#include "interpose/sender/warnings.h"

#include <poll.h>
#include <unistd.h>

namespace lockstep {

void Warnings::Say(Loss loss, const std::string& text) {
  if (!known_.insert(loss).second) return;
  unsaid_ += "lockstep: process " + std::to_string(pid_) + ": " + text + "\n";
  Flush();
}

void Warnings::SetIsRank() {
  is_rank_ = true;
  Flush();
}

void Warnings::Flush() {
  pollfd output{STDERR_FILENO, POLLOUT, 0};
  if (!is_rank_ || unsaid_.empty() || poll(&output, 1, 0) != 1) return;
  if (write(STDERR_FILENO, unsaid_.data(), unsaid_.size()) >= 0) unsaid_.clear();
}

void Warnings::ReleaseStderr() { dup2(STDOUT_FILENO, STDERR_FILENO); }

}  // namespace lockstep
