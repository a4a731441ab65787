// Stream capture, and CUDA's rules on what may be called while one is open. A call that breaks a
// rule gets CUDA's error and invalidates the captures that it conflicts with.
#pragma once

#include <atomic>
#include <optional>

#include "device/graph.h"

namespace gpuless {

struct Capture;

// Where a capturing stream, or an event recorded on one, stands in the graph.
struct CapturePoint {
  std::shared_ptr<Capture> capture;  // Null outside a capture.
  std::vector<CUgraphNode> after;
};

struct CaptureInfo {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  cuuint64_t id = 0;
  CUgraph graph = nullptr;
  const CUgraphNode* dependencies = nullptr;
  size_t dependency_count = 0;
};

// Lets the usual case, with no capture anywhere, take no lock.
bool any_capture();

CUstreamCaptureMode& thread_capture_mode();

CUresult begin_capture(CUstream stream, CUstreamCaptureMode mode);
CUresult end_capture(CUstream stream, CUgraph* graph);
CUresult describe_capture(CUstream stream, CaptureInfo& info);
// For a stream about to be destroyed.
void leave_capture(CUstream stream);

// Each of these three is empty if the call concerns no capture, and should run as usual.
std::optional<CUresult> capture_work(CUstream stream, Replay replay);
std::optional<CUresult> capture_record(CUstream stream, CapturePoint& event);
// `event` is null if it was never recorded.
std::optional<CUresult> capture_wait(CUstream stream, const CapturePoint* event);

// For calls that a graph cannot replay, such as allocations and queries. Whether they are allowed
// depends on the modes of the calling thread and of the open captures.
CUresult check_unsafe_call();
// These are refused in every mode.
CUresult check_not_capturing(CUstream stream);
CUresult check_not_capturing(CUcontext context);
CUresult check_not_captured(const CapturePoint& event);

}  // namespace gpuless
