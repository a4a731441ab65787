#include "interpose/runtime/system.h"

#include <fcntl.h>
#include <pthread.h>
#include <unistd.h>

#include <cerrno>
#include <cstdlib>

#include "interpose/sites/memory.h"

namespace lockstep {

std::string_view Environment(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

std::string ReadFile(const char* path, size_t max_bytes) {
  std::string text;
  const int fd = open(path, O_RDONLY | O_CLOEXEC);
  if (fd < 0) return text;
  char chunk[4096];
  for (ssize_t size; text.size() < max_bytes && (size = read(fd, chunk, sizeof chunk)) > 0;) {
    text.append(chunk, size);
  }
  close(fd);
  if (text.size() > max_bytes) text.resize(max_bytes);
  return text;
}

bool CopyIfMapped(void* to, const void* from, size_t size) {
  return CopyGuarded(reinterpret_cast<uintptr_t>(from), to, size) == size;
}

void WriteToStderr(std::string_view text) {
  const SignalsBlocked blocked;
  if (write(STDERR_FILENO, text.data(), text.size()) >= 0) return;
  if (errno != EPIPE && errno != EFBIG) return;
  sigset_t raised;
  sigemptyset(&raised);
  sigaddset(&raised, errno == EPIPE ? SIGPIPE : SIGXFSZ);
  const timespec at_once{};
  sigtimedwait(&raised, nullptr, &at_once);
}

SignalsBlocked::SignalsBlocked() {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &previous_);
}

SignalsBlocked::~SignalsBlocked() { pthread_sigmask(SIG_SETMASK, &previous_, nullptr); }

}  // namespace lockstep
