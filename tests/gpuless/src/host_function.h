// Runs a C++ callable on a stream, through the driver's public API.
#pragma once

#include <cuda.h>

#include <memory>
#include <utility>

namespace gpuless {

// Under capture the graph takes `work` over, and runs it on every launch.
template <class Work>
CUresult launch_host_function(CUstream stream, Work work) {
  CUstreamCaptureStatus status{};
  CUgraph graph = nullptr;
  cuStreamGetCaptureInfo(stream, &status, nullptr, &graph, nullptr, nullptr, nullptr);
  auto* const owned = new Work(std::move(work));
  if (!graph) {
    const auto run_once = [](void* data) { (*std::unique_ptr<Work>(static_cast<Work*>(data)))(); };
    const CUresult result = cuLaunchHostFunc(stream, run_once, owned);
    if (result != CUDA_SUCCESS) delete owned;
    return result;
  }
  const auto run = [](void* data) { (*static_cast<Work*>(data))(); };
  const auto destroy = [](void* data) { delete static_cast<Work*>(data); };
  CUuserObject object = nullptr;
  cuUserObjectCreate(&object, owned, destroy, 1, CU_USER_OBJECT_NO_DESTRUCTOR_SYNC);
  cuGraphRetainUserObject(graph, object, 1, CU_GRAPH_USER_OBJECT_MOVE);
  return cuLaunchHostFunc(stream, run, owned);
}

}  // namespace gpuless
