// A library that is linked against one of several CUDA runtimes.
#include <cuda_runtime_api.h>

// Each runtime keeps its own last error, so this is 1 only if the hooked call went to ours.
int error_stays_in_own_runtime(void) {
  const cudaError_t error = cudaFree((void*)8);
  return error != cudaSuccess && cudaGetLastError() == error;
}
