#include "interpose/sender/doorbell.h"

#include <sys/eventfd.h>

#include <system_error>
#include <thread>
#include <utility>

namespace lockstep {
namespace {

[[noreturn]] void PassOnRings(Bell* bell, uint32_t heard, int fd) {
  constexpr uint64_t kAnyLongTime = 3600 * kSecond;
  for (;;) {
    bell->Wait(heard, kAnyLongTime);
    if (const uint32_t rings = bell->rings(); rings != std::exchange(heard, rings)) {
      eventfd_write(fd, 1);
    }
  }
}

}  // namespace

Doorbell::Doorbell(Bell& bell) : fd_(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)) {
  if (fd_ < 0) return;
  try {
    std::thread(PassOnRings, &bell, bell.rings(), fd_).detach();
  } catch (const std::system_error&) {
    close(std::exchange(fd_, -1));
  }
}

void Doorbell::Answer() const {
  eventfd_t rings = 0;
  eventfd_read(fd_, &rings);
}

}  // namespace lockstep
