// Another tool's preload, which finds the real function in either usual way.
#include <dlfcn.h>
#include <nccl.h>
#include <stdio.h>
#include <stdlib.h>

ncclResult_t ncclAllReduce(const void* in, void* out, size_t count, ncclDataType_t type,
                           ncclRedOp_t op, ncclComm_t comm, cudaStream_t stream) {
  void* scope = getenv("BY_HANDLE") != NULL ? dlopen("libnccl.so.2", RTLD_NOW) : RTLD_NEXT;
  __typeof__(&ncclAllReduce) real = dlsym(scope, "ncclAllReduce");
  puts("other preload");
  return real(in, out, count, type, op, comm, stream);
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  void* scope = getenv("BY_HANDLE") != NULL ? dlopen("libcudart.so.13", RTLD_NOW) : RTLD_NEXT;
  __typeof__(&cudaStreamSynchronize) real = dlsym(scope, "cudaStreamSynchronize");
  return real(stream);
}
