// Runs a C++ callable on a stream, through the driver's public API.
#pragma once

#include <cuda.h>

#include <memory>
#include <utility>

namespace gpuless {

template <class Work>
CUresult launch_host_function(CUstream stream, Work work) {
  const auto call = [](void* data) { (*std::unique_ptr<Work>(static_cast<Work*>(data)))(); };
  return cuLaunchHostFunc(stream, call, new Work(std::move(work)));
}

}  // namespace gpuless
