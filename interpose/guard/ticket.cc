#include "interpose/guard/ticket.h"

#include <algorithm>
#include <climits>

#include "interpose/ring/shared_memory.h"

namespace lockstep {

void Ticket::Set(State state) {
  state_ = state;
  syscall(SYS_futex, &state_, FUTEX_WAKE_PRIVATE, INT_MAX);
}

void Ticket::Refuse(const std::string& explanation) {
  explanation_ = explanation;
  Set(State::kRefused);
}

bool Ticket::Await(uint64_t limit_ns) const {
  constexpr uint64_t kSlice = 250 * kMillisecond;
  while (state_ == State::kWaiting && limit_ns > 0) {
    const uint64_t slice = std::min(limit_ns, kSlice);
    const timespec timeout = ToTimespec(slice);
    const uint64_t began = NowNs();
    syscall(SYS_futex, &state_, FUTEX_WAIT_PRIVATE, State::kWaiting, &timeout);
    limit_ns -= std::min(slice, NowNs() - began);
  }
  return state_ != State::kWaiting;
}

}  // namespace lockstep
