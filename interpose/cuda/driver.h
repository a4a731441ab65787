// The few driver calls that completion needs. The driver is the same whichever runtime the job has.
#pragma once

#include <cuda.h>

#include <cstdint>

#include "interpose/cuda/faults.h"
#include "interpose/ring/vocabulary.h"
#include "interpose/runtime/session.h"

namespace lockstep {

// Never the _ptsz forms: stream 0 must mean the legacy stream, as it does to NCCL.
#define LOCKSTEP_DRIVER_FUNCTIONS(X)               \
  X(stream_is_capturing, cuStreamIsCapturing)      \
  X(stream_get_context, cuStreamGetCtx)            \
  X(stream_get_flags, cuStreamGetFlags)            \
  X(pointer_get_attribute, cuPointerGetAttribute)  \
  X(primary_get_state, cuDevicePrimaryCtxGetState) \
  X(primary_retain, cuDevicePrimaryCtxRetain)      \
  X(primary_release, cuDevicePrimaryCtxRelease_v2) \
  X(context_get_current, cuCtxGetCurrent)          \
  X(context_get_device, cuCtxGetDevice)            \
  X(context_push, cuCtxPushCurrent_v2)             \
  X(context_pop, cuCtxPopCurrent_v2)               \
  X(event_create, cuEventCreate)                   \
  X(event_record, cuEventRecord)                   \
  X(event_query, cuEventQuery)                     \
  X(event_destroy, cuEventDestroy_v2)              \
  X(exchange_capture_mode, cuThreadExchangeStreamCaptureMode)

struct Driver {
#define LOCKSTEP_MEMBER(member, function) decltype(&(function)) member;  // NOLINT(bugprone-macro-*)
  LOCKSTEP_DRIVER_FUNCTIONS(LOCKSTEP_MEMBER)
#undef LOCKSTEP_MEMBER
  // The first form, which cuda.h now hides but every driver exports. Null if this one does not.
  CUresult (*stream_get_capture_info)(CUstream, CUstreamCaptureStatus*, cuuint64_t*);
  CUresult (*stream_get_green_context)(CUstream, void**);  // Null before CUDA 12.4.
};

// Null if completion is switched off, or if the job has loaded no driver.
const Driver* FindDriver(Session& session);

// Reports a fault, or tells the user once of another failure. Returns whether the call succeeded.
bool CheckCuda(Session& session, const char* function, CUresult result,
               int device = kUnknownDevice);

// These give null or kUnknownDevice where there is none, or no driver.
CUcontext CurrentContext(Session& session);
int CurrentDevice(Session& session);
int DeviceHolding(Session& session, CUdeviceptr memory);
// Never makes one.
CUcontext ActivePrimaryContext(Session& session, int device);

// Streams 0, 1 and 2 belong to whichever context is current.
inline bool IsDefaultStream(const void* stream) { return reinterpret_cast<uintptr_t>(stream) <= 2; }
inline bool IsLegacyStream(const void* stream) { return reinterpret_cast<uintptr_t>(stream) <= 1; }

// How a launch on this stream can be followed.
Completion CompletionOn(Session& session, CUstream stream);

// 0 unless the stream is being captured.
uint64_t CaptureId(Session& session, CUstream stream);

}  // namespace lockstep
