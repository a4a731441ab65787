#pragma once

#include "collector/model/process.h"

namespace lockstep {

// Sees every call, whereas the model keeps only the recent ones. Times are on the process's clock.
class CallObserver {
 public:
  virtual ~CallObserver() = default;

  virtual void OnEnter(const Sequence& sequence, uint64_t position, const EnteredCall& entered) = 0;
  virtual void OnFinish(const Process& process, uint64_t call_id, Micros time_us) = 0;
};

}  // namespace lockstep
