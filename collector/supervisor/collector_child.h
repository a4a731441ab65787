// The child of `lockstep run` that collects or relays, and the messages between the two.
#pragma once

#include <cstdint>
#include <string>

#include "collector/supervisor/run.h"

namespace lockstep {

struct ChildOrder {
  enum class Kind : uint32_t { kNoteSignal, kConclude };
  Kind kind = Kind::kNoteSignal;
  uint32_t value = 0;  // The signal, or how many milliseconds other nodes may still take.
};

// Sent at each change, and about once a second as a sign of life.
struct ChildStatus {
  enum class Phase : uint8_t {
    kStarting,
    kRunning,
    kConcluding,
    kConcluded,
    kDone,
    kBadOptions,
    kFailed
  };
  Phase phase = Phase::kStarting;
  bool keeps_trace = false;
  bool aborts_job = false;
  bool has_findings = false;
  bool has_fault = false;
  bool has_concluded = false;
  std::optional<Severity> worst;
  char reason[1024] = {};  // For the last two phases.
};

// In a forked child. It ends when told to, or when `socket` closes.
[[noreturn]] void RunCollectorChild(int socket, const std::string& local_address,
                                    const RunOptions& options, const Display& display);

}  // namespace lockstep
