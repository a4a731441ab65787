#pragma once

#include <atomic>
#include <cstdint>
#include <optional>
#include <string>

namespace lockstep {

// One stated call, until its verdict. Any number of threads may wait for it.
class Ticket {
 public:
  enum class State : uint32_t { kWaiting, kMayGoAhead, kPassed, kRefused };

  Ticket(uint64_t position, std::optional<uint64_t> recorded_position)
      : position(position), recorded_position(recorded_position) {}

  State state() const { return state_; }
  // Once it is refused.
  const std::string& explanation() const { return explanation_; }

  void Set(State state);
  void Refuse(const std::string& explanation);
  // False if it is still waiting after so long. Time in which the process was suspended is left
  // out.
  bool Await(uint64_t limit_ns) const;

  const uint64_t position;  // Among the member's stated calls.
  const std::optional<uint64_t> recorded_position;

 private:
  std::atomic<State> state_ = State::kWaiting;
  std::string explanation_;
};

}  // namespace lockstep
