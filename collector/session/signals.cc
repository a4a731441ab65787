#include "collector/session/signals.h"

#include <unistd.h>

#include <cerrno>
#include <system_error>

namespace lockstep {
namespace {

sigset_t UnlessIgnored(std::initializer_list<int> numbers) {
  sigset_t heeded;
  sigemptyset(&heeded);
  for (const int number : numbers) {
    if (!IsIgnoredSignal(number)) sigaddset(&heeded, number);
  }
  return heeded;
}

}  // namespace

bool IsIgnoredSignal(int number) {
  struct sigaction action {};
  sigaction(number, nullptr, &action);
  return action.sa_handler == SIG_IGN;
}

Signals::Signals(std::initializer_list<int> numbers) : Signals(UnlessIgnored(numbers)) {}

Signals::Signals(const sigset_t& watched) {
  // A closed stderr or a file size limit must not end the process that a job depends on.
  sigset_t blocked = watched;
  sigaddset(&blocked, SIGPIPE);
  sigaddset(&blocked, SIGXFSZ);
  sigprocmask(SIG_BLOCK, &blocked, &original_mask_);
  descriptor_ = signalfd(-1, &watched, SFD_CLOEXEC | SFD_NONBLOCK);
  if (descriptor_ < 0) throw std::system_error(errno, std::generic_category(), "signalfd");
}

Signals::~Signals() { close(descriptor_); }

std::optional<signalfd_siginfo> Signals::Take() const {
  signalfd_siginfo info{};
  return read(descriptor_, &info, sizeof info) == sizeof info ? std::optional(info) : std::nullopt;
}

}  // namespace lockstep
