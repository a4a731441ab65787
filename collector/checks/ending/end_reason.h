#pragma once

#include <optional>
#include <vector>

#include "collector/model/attempt.h"

namespace lockstep {

enum class EndReason {
  kAlive,
  kException,  // Its own.
  kCrash,      // A signal that it raised itself.
  kExitCode,   // Not 0.
  kCleanExit,
  kKilled,  // By a signal from outside the job, or in an unknown way.
  kCtrlC,
  kTornDown,  // By its launcher.
  kLostPeer,  // After a call or a connection failed, or timed out.
};

EndReason EndReasonOf(const Process& process);
inline bool IsVictim(const Process& process) {
  const EndReason reason = EndReasonOf(process);
  return reason == EndReason::kTornDown || reason == EndReason::kLostPeer;
}
std::vector<uint64_t> VictimsIn(const Attempt& attempt);

// The signal that asked it to end, however its handler then passed that on.
std::optional<uint32_t> OutsideSignalOf(const Process& process);

// How a process ended. At least one of the two is set.
struct EndRef {
  explicit EndRef(const Process& process) : exception(process.exception), end(process.end) {}

  std::optional<Process::Exception> exception;
  std::optional<Process::End> end;
};

// Equal for processes that ended alike.
uint64_t MannerOfEnd(const Process& process);

}  // namespace lockstep
