#pragma once

namespace lockstep {

enum class Kind {
  kSkipped,
  kExtra,
  kReordered,
  kMismatch,
  kDeadlock,
  kStalled,
  kExited,
  kInit,
  kTransport,
  kStraggler,
  kInterrupted,
  kUnreachable,
  kUnawaited,
  kRunning,
  kStacks,
};

enum class Severity { kError, kWarning, kNote };

enum class FaultOrigin { kUnknown, kProgram, kMachine };

// How it is known that there is a fault, weakest first. It does not grade the choice of culprit.
enum class Grounds {
  kInferred,   // The likeliest reading of partial evidence.
  kThreshold,  // A wait passed a limit.
  kProved,     // By the recorded calls, or a recorded death.
};

enum class SlowCause { kCode, kGc, kCpu, kDevice, kNetwork };

}  // namespace lockstep
