// Lets an injected delay or fault get ahead of an event that has already been recorded.
//
// A switch names a collective, but the event just before it is recorded, and may fire, before the
// stand-in hears of the call. So while that collective is the next one, each event waits behind a
// gate. The gate opens at the process's next launch, record or wait, or else after a second.
#pragma once

#include "device/context.h"

namespace gpuless {

void start_gating_events();
// Like CUstream_st::submit, for the record of an event.
Marker submit_behind_gate(CUstream stream, Task task);
void open_gate();
// Has the gate run `task` and ends the gating. False if no gate is shut on `stream`.
bool run_at_gate(CUstream stream, const Task& task);

}  // namespace gpuless
