// What the stand-in's other libraries ask of its driver beyond cuda.h, to model a faulty device.
#pragma once

#include <cuda.h>

#include <functional>

extern "C" {

// From now on nothing runs in `context`, and its calls return `error`.
void gpuless_fault(CUcontext context, CUresult error);
// Success unless `context` has faulted.
CUresult gpuless_sticky_error(CUcontext context);

// Announces gpuless_run_before_last_event, so that events stay within its reach (device/gate.h).
void gpuless_gate_events();
// Queues `task`, ahead of an event if recording that on `stream` was the last thing done.
CUresult gpuless_run_before_last_event(CUstream stream, const std::function<void()>& task);
}
