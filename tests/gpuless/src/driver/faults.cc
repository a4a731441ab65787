#include "faults.h"

#include "device/gate.h"
#include "driver/submit.h"

using namespace gpuless;

void gpuless_fault(CUcontext context, CUresult error) { context->fault(error); }

CUresult gpuless_sticky_error(CUcontext context) {
  return context ? context->sticky_error.load() : CUDA_SUCCESS;
}

void gpuless_gate_events() { start_gating_events(); }

CUresult gpuless_run_before_last_event(CUstream stream, const Task& task) {
  return run_at_gate(resolve(stream), task) ? CUDA_SUCCESS : submit(stream, task);
}
