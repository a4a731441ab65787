#pragma once

#include <algorithm>

#include "collector/checks/ending/ends.h"
#include "collector/checks/ending/needs.h"
#include "collector/diagnosis/diagnosis.h"

namespace lockstep {

struct FaultedDevice {
  Process::DeviceFault fault;
  Location location;
  std::optional<Process::Exception> exception;
  std::optional<Need> need;
};

// Names the ranks whose GPU has a sticky error. Nothing finishes there again, so their peers hang.
struct DeviceFaultsCheck {
  static Diagnoses Run(const CheckInput& input) {
    Diagnoses found;
    for (const Process* process : input.attempt.faulted) {
      const Process::DeviceFault& fault = *process->device_fault;
      auto alike = std::ranges::find(found, fault.code, &Diagnosis::id);
      if (alike == found.end()) alike = found.insert(alike, Diagnose(input, *process));
      alike->culprits = United(alike->culprits, {*process->rank});
      alike->waiting = Without(alike->waiting, alike->culprits);
      alike->explains.processes.push_back(process->id);
    }
    return found;
  }

 private:
  static Diagnosis Diagnose(const CheckInput& input, const Process& process) {
    const Attempt& attempt = input.attempt;
    const Process::DeviceFault& fault = *process.device_fault;
    const std::optional<Need> need = Needs(attempt).Of(process);
    Diagnosis diagnosis(Kind::kExited, Severity::kError, Grounds::kProved, Layer::kEvents,
                        FaultedDevice{fault, Location(process), process.exception, need});
    diagnosis.id = fault.code;
    if (need) diagnosis.waiting = need->waiting;
    diagnosis.began_at = fault.seen_at;
    // The fault comes before the rank's own end, whichever was heard of first.
    diagnosis.order = std::min(fault.seen_at, process.IsGone() ? process.gone_at() : INT64_MAX) - 1;
    diagnosis.is_left_to_launcher = IsLeftToLauncher(input, process, fault.seen_at);
    diagnosis.concerns.processes = {process.id};
    diagnosis.explains.processes = VictimsIn(attempt);
    return diagnosis;
  }
};

}  // namespace lockstep
