// Driver API: stream capture.
#include "device/capture.h"

#include <utility>

#include "device/context.h"

using namespace gpuless;

namespace {

template <class T>
void store_if_wanted(T* output, T value) {
  if (output) *output = value;
}

}  // namespace

CUresult cuStreamBeginCapture(CUstream handle, CUstreamCaptureMode mode) {
  CUstream stream = resolve(handle);
  if (CUresult error = check_usable(stream)) return error;
  return begin_capture(stream, mode);
}

CUresult cuStreamEndCapture(CUstream handle, CUgraph* graph) {
  if (!graph) return CUDA_ERROR_INVALID_VALUE;
  CUstream stream = resolve(handle);
  if (CUresult error = check_usable(stream)) return error;
  return end_capture(stream, graph);
}

CUresult cuStreamGetCaptureInfo(CUstream handle, CUstreamCaptureStatus* status, cuuint64_t* id,
                                CUgraph* graph, const CUgraphNode** dependencies,
                                const CUgraphEdgeData** edges, size_t* dependency_count) {
  if (!status) return CUDA_ERROR_INVALID_VALUE;
  CUstream stream = resolve(handle);
  if (CUresult error = check_usable(stream)) return error;
  CaptureInfo info;
  if (CUresult error = describe_capture(stream, info)) return error;
  *status = info.status;
  if (info.status != CU_STREAM_CAPTURE_STATUS_ACTIVE) return CUDA_SUCCESS;
  store_if_wanted(id, info.id);
  store_if_wanted(graph, info.graph);
  store_if_wanted(dependencies, info.dependencies);
  store_if_wanted<const CUgraphEdgeData*>(edges, nullptr);
  store_if_wanted(dependency_count, info.dependency_count);
  return CUDA_SUCCESS;
}

CUresult cuStreamIsCapturing(CUstream stream, CUstreamCaptureStatus* status) {
  return cuStreamGetCaptureInfo(stream, status, nullptr, nullptr, nullptr, nullptr, nullptr);
}

CUresult cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  if (!mode) return CUDA_ERROR_INVALID_VALUE;
  std::swap(thread_capture_mode(), *mode);
  return CUDA_SUCCESS;
}

// Earlier revisions, which cuda.h no longer declares and dlsym() still finds.
extern "C" {

CUresult gpuless_cuStreamGetCaptureInfo(CUstream stream, CUstreamCaptureStatus* status,
                                        cuuint64_t* id) {
  return cuStreamGetCaptureInfo(stream, status, id, nullptr, nullptr, nullptr, nullptr);
}

CUresult gpuless_cuStreamGetCaptureInfo_v2(CUstream stream, CUstreamCaptureStatus* status,
                                           cuuint64_t* id, CUgraph* graph,
                                           const CUgraphNode** dependencies, size_t* count) {
  return cuStreamGetCaptureInfo(stream, status, id, graph, dependencies, nullptr, count);
}
}
