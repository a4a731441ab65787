#pragma once

#include <optional>
#include <string>

#include "collector/model/model.h"

namespace lockstep {

// Why a process is ending.
enum class Fate {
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

Fate FateOf(const Process& process);
// "raised IndexError at train.py:25: index 0 is out of bounds", "was killed by SIGKILL"
std::string NameEnd(const Process& process);

// Evidence that the job as a whole was told to end.
std::optional<Interruption> FindInterruption(const Model& model, const Attempt& attempt);

}  // namespace lockstep
